"""A Python file cut into its top-level statements, each parsed only when it is needed.

Parsing whole files would cost more than all the rest of a scan. It also means that one statement in newer syntax,
or in Python 2's, does not hide the others.
"""

import ast
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property

MAX_STATEMENT_BYTES = 64 << 10
_START_OR_STRING = re.compile(rb"\n(?![\s#)\]}]|(?:else|elif|except|finally)\b)|\"\"\"|'''")
_INNER_IMPORT = re.compile(rb"  (?:import|from [\w.]+ import) ")
_DEFINITION = re.compile(rb"(?:async +)?(?:def|class) +(\w+)|@")
_AFTER_BINDING = re.compile(
    rb"\s*(?:[-+|]?=(?!=)|[:,\[]|\)\s*=(?!=)|\.\w+\s*=(?!=)|\.(?:append|extend|insert|update|add|remove|pop)\b|in\b)"
)
_WORD_BYTES = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
_OPENING = re.compile(rb"CDLL|cdll|PyDLL|pydll|dlopen|(?:load|find)_(?:op_)?library")


def opens_libraries(data: bytes) -> bool:
    """Whether source mentions a way to load a library. The plain searches spare most files the slow one."""
    return (b"ctypes" in data or b"dlopen" in data or b"_library" in data) and _OPENING.search(data) is not None


class Source:
    def __init__(self, read: Callable[[], bytes]) -> None:
        self._read = read
        self._trees: dict[int, list[ast.stmt] | None] = {}
        self._binders: dict[str, list[int]] = {}

    @cached_property
    def data(self) -> bytes:
        return self._read().removeprefix(b"\xef\xbb\xbf")

    @cached_property
    def opens_libraries(self) -> bool:
        return opens_libraries(self.data)

    @cached_property
    def starts(self) -> list[int]:
        """Where each statement starts, and then the end of the file."""
        data, starts, at = self.data, [0], 0
        while match := _START_OR_STRING.search(data, at):
            at = match.end()
            if match[0] == b"\n":
                starts.append(at)
            elif self._opens_string(match.start()):
                end = data.find(match[0], at)
                while end > 0 and data[end - 1] == 92 != data[end - 2]:  # an escaped quote
                    end = data.find(match[0], end + 1)
                at = end + 3 if end >= 0 else at
        return starts if starts[-1] == len(data) else [*starts, len(data)]

    def _opens_string(self, at: int) -> bool:
        """Three quotes do not open a string inside a comment or inside other quotes."""
        before = self.data[max(at - 200, 0) : at].rpartition(b"\n")[2]
        if not before.strip(b" \tr"):
            return True
        return not re.search(rb"[#'\"]", re.sub(rb"""'[^']*'|"[^"]*\"""", b"", before))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def text(self, number: int) -> bytes:
        return self.data[self.starts[number] : self.starts[number + 1]]

    def is_import(self, number: int) -> bool:
        return self.data.startswith((b"import ", b"from "), self.starts[number])

    def defined_name(self, number: int) -> str | None:
        """The function or class that a statement defines. Empty for a decorator, None for anything else."""
        match = _DEFINITION.match(self.data, self.starts[number])
        return match and (match[1] or b"").decode()

    def tree(self, number: int) -> list[ast.stmt] | None:
        """None when it cannot be parsed."""
        if number not in self._trees:
            self._trees[number] = None
            # Lines inside brackets may start at the margin too, so a piece that does not parse gets more to go on.
            for pieces in (1, 2, 3, 4, 8, 16, 64, 256):
                text = self.data[self.starts[number] : self.starts[min(number + pieces, len(self))]]
                if len(text) > MAX_STATEMENT_BYTES:
                    break
                try:
                    body = ast.parse(text.decode("utf-8", "replace")).body
                except (SyntaxError, ValueError, RecursionError, MemoryError):
                    if number + pieces >= len(self):
                        break
                else:
                    self._trees[number] = body if pieces == 1 else body[:1]
                    break
        return self._trees[number]

    def mentions(self, word: str) -> set[int]:
        """The statements that use a word."""
        return {number for number, _ in self._uses(word.encode("utf-8", "replace"))}

    def with_inner_import(self) -> set[int]:
        return {bisect_right(self.starts, match.start()) - 1 for match in _INNER_IMPORT.finditer(self.data)}

    def _uses(self, word: bytes) -> Iterator[tuple[int, int]]:
        """Each whole-word use: the number of its statement, and its place in the file."""
        data, at = self.data, self.data.find(word) if word else -1
        while at >= 0:
            end = at + len(word)
            starts_word = at == 0 or data[at - 1] not in _WORD_BYTES
            if starts_word and (end == len(data) or data[end] not in _WORD_BYTES or word.endswith(b"(")):
                yield bisect_right(self.starts, at) - 1, at
            at = data.find(word, end)

    @cached_property
    def declared_global(self) -> dict[str, list[int]]:
        """Each name in a `global` statement, with the functions that have one."""
        found: dict[str, list[int]] = {}
        for match in re.finditer(rb"global +([\w, ]+)", self.data):
            for name in match[1].replace(b",", b" ").split():
                found.setdefault(name.decode(), []).append(bisect_right(self.starts, match.start()) - 1)
        return found

    def binders(self, name: str) -> list[int]:
        """The statements that may give a global name its value, or change that value."""
        if name not in self._binders:
            data, word = self.data, name.encode("utf-8", "replace")
            found: dict[int, None] = {}
            for number, at in self._uses(word):
                if number in found:
                    continue
                start, defined = self.starts[number], self.defined_name(number)
                if defined is not None:
                    if defined == name:
                        found[number] = None
                elif data[at - 1 : at] != b"." and (
                    _AFTER_BINDING.match(data, at + len(word))
                    or data.endswith((b"def ", b"class ", b"as "), 0, at)
                    or data.find(b"import", start, at) >= 0
                ):
                    found[number] = None
            self._binders[name] = list(found)
        return self._binders[name]
