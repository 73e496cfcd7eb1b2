"""The *hot* statements of a file: those that mention a way to load a library, or a name that leads to one."""

import ast
import re

from abiscan.python.source import Source

_LOADING_WORDS = (
    "CDLL", "cdll", "PyDLL", "pydll", "dlopen", "setdlopenflags", "getdlopenflags", "load_library", "load_op_library",
    "find_library",
)  # fmt: skip
_ALIAS = re.compile(rb" as (?:%b)(\w+)" % "|".join(f"(?<={word} as )" for word in _LOADING_WORDS).encode())
_MAX_WORDS = 2000


class Heat:
    def __init__(self, source: Source, only: str | None = None) -> None:
        """With `only`, heat spreads from that one word."""
        self._source = source
        self.statements: set[int] = set()
        self.loaders: set[str] = set()  # the file's names that lead to a library, and so are hot for importers too
        self._words: set[str] = set()
        if only:
            self.add(only)
        elif source.opens_libraries:
            for word in _LOADING_WORDS:
                self.add(word)
            for alias in _ALIAS.findall(source.data):
                self.add(alias.decode())

    def add(self, word: str) -> None:
        """Mark the statements that use a word, and those that use any function or class that does."""
        source, waiting = self._source, [word]
        while waiting and len(self._words) < _MAX_WORDS:
            if (word := waiting.pop()) not in self._words:
                self._words.add(word)
                for number in source.mentions(word):
                    self.statements.add(number)
                    if name := source.defined_name(number):
                        waiting.append(name)
                        self.loaders.add(name)

    def acts_at_top_level(self) -> bool:
        """Whether running the file uses one of the words, outside the bodies of its functions."""
        source, waiting = self._source, list[ast.AST]()
        for number in self.statements:
            if source.defined_name(number) is None and not source.is_import(number):
                tree = source.tree(number)
                if tree is None:
                    return True
                waiting += tree
        for node in waiting:
            name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None
            if name in self._words and isinstance(getattr(node, "ctx", None), ast.Load):
                return True
            if not isinstance(node, ast.FunctionDef):
                waiting += ast.iter_child_nodes(node)
        return False
