"""The statements of a file that may open a library: those that use an opener, or a name that leads to one."""

import ast
from collections.abc import Iterable, Iterator
from copy import copy
from typing import NamedTuple

from abiscan import limits
from abiscan.data.driver import driver_symbols
from abiscan.data.openers import WORDS
from abiscan.python.source import Source, outside_functions

_CALLED_UNNAMED = frozenset({"__init__", "__new__", "__call__", "__enter__", "__getattr__", "__getitem__"})


class Lead(NamedTuple):
    """A name that leads to a library."""

    name: str  # as the file spells it; it may have dots, and is empty for any object
    method: str = ""  # for a class or an instance, the one method that does
    is_result: bool = False  # it holds what an opener returned, and opens nothing itself

    @property
    def spelling(self) -> str:
        """How code that uses it reads."""
        return f".{self.method}" if self.method else self.name

    def renamed(self, name: str) -> "Lead":
        return self._replace(name=name)


class Relevance:
    """Starts from the openers, and grows as the file's imports and results become known."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.statements: set[int] = set()  # those that use a lead, now or in a function that they define
        self.acting: set[int] = set()  # those that use one as they run
        self.exported: set[Lead] = set()  # the file's own names that matter to its importers
        self._leads: set[Lead] = set()
        self._uses: dict[int, _Uses] = {}
        if source.mentions_opener:
            self.add(lead for word in WORDS for lead in (Lead(word), Lead("", word)))

    def copy(self) -> "Relevance":
        other = copy(self)
        other.statements, other.acting = self.statements.copy(), self.acting.copy()
        other.exported, other._leads = self.exported.copy(), self._leads.copy()
        return other

    def add(self, leads: Iterable[Lead]) -> None:
        """Mark the statements that use some leads, and those that use any definition, alias or result of those."""
        waiting = list(leads)
        while waiting and len(self._leads) < limits.RELEVANT_NAMES:
            lead = waiting.pop()
            if lead not in self._leads:
                self._leads.add(lead)
                numbers = self._source.mentions(lead.name)
                if lead.method and (numbers or not lead.name):
                    numbers |= self._source.mentions(lead.method)
                for number in sorted(set(map(self._source.enclosing, numbers))):
                    waiting += self._visit(number, lead)

    def export(self, lead: Lead) -> None:
        self.exported.add(lead)
        self.add([lead])

    def _visit(self, number: int, lead: Lead) -> list[Lead]:
        """Mark a statement if it uses a lead. Returns the leads that it defines."""
        source, tree = self._source, self._source.tree(number)
        if tree is None:
            self.statements.add(number)
            if source.defined_name(number) is None:
                self.acting.add(number)
            return []
        uses = self._uses[number] = self._uses.get(number) or _Uses(tree)
        found = list(uses.leads_from(lead))
        # The functions that merely use a library are many, and importers call them long after the import.
        self.exported.update(each for each in found if not each.is_result or each.name in uses.imported.values())
        results = set()
        if found and not lead.is_result:  # a function that opens a library may keep it in a global
            results = {name for name, numbers in source.declared_global.items() if number in numbers}
        if lead.spelling in uses.now:
            self.acting.add(number)
            results |= uses.results if not lead.is_result else set()
        if lead.spelling in uses.now or found:
            self.statements.add(number)
        self.exported.update(Lead(name, is_result=True) for name in results)
        return found + [Lead(name, is_result=True) for name in results]


class _Uses:
    """The names that one top-level statement reads and binds."""

    def __init__(self, tree: list[ast.stmt]) -> None:
        nodes = list(outside_functions(tree))
        self.now = _spellings(nodes)  # what it reads as it runs
        self.imported: dict[str, str] = {}  # what it imports from a module, and as what
        self.results: set[str] = set()  # what it assigns that may come of opening a library
        self._assigned: list[tuple[str, ast.expr]] = []
        self._definitions: list[ast.FunctionDef | ast.ClassDef] = []
        self._read: dict[ast.AST, set[str]] = {}
        methods: set[ast.AST] = set()
        for node in nodes:
            if isinstance(node, ast.ImportFrom):
                self.imported.update((alias.name, alias.asname or alias.name) for alias in node.names)
            elif isinstance(node, ast.FunctionDef | ast.ClassDef) and node not in methods:
                self._definitions.append(node)
                methods.update(node.body if isinstance(node, ast.ClassDef) else ())
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                names = [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]
                self._assigned += [(name, node.value) for name in names]
                self.results.update(names if _may_be_a_result(node.value) else ())

    def leads_from(self, lead: Lead) -> Iterator[Lead]:
        """Yield the names that this statement makes leads of, given another."""
        if lead.name in self.imported:
            yield lead.renamed(self.imported[lead.name])
        for name, value in self._assigned:
            if isinstance(value, ast.Name | ast.Attribute | ast.Lambda) and self._reads(value, lead):
                yield Lead(name, is_result=lead.is_result)
            elif (
                lead.method and lead.name and _dotted(value.func if isinstance(value, ast.Call) else value) == lead.name
            ):
                yield lead.renamed(name)  # an instance
        for node in self._definitions:
            if isinstance(node, ast.ClassDef):
                yield from self._leads_in_class(node, lead)
            elif self._reads(node, lead):
                yield Lead(node.name, is_result=lead.is_result)

    def _leads_in_class(self, node: ast.ClassDef, lead: Lead) -> Iterator[Lead]:
        if lead.name and lead.name in map(_dotted, node.bases):
            yield lead.renamed(node.name)
        for method in node.body:
            if isinstance(method, ast.FunctionDef) and self._reads(method, lead):
                yield Lead(node.name, "" if method.name in _CALLED_UNNAMED else method.name, lead.is_result)

    def _reads(self, node: ast.AST, lead: Lead) -> bool:
        if node not in self._read:
            self._read[node] = _spellings(_executed(node))
        return lead.spelling in self._read[node]


def _may_be_a_result(value: ast.expr) -> bool:
    """Say whether a value may be a library, or a flag that says if there is one."""
    if isinstance(value, ast.Constant):
        return value.value is None or isinstance(value.value, bool)
    return isinstance(value, ast.Call | ast.IfExp | ast.BoolOp | ast.Compare)


def _executed(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a function or an expression, leaving out type annotations and calls that open the GPU driver.

    The driver always counts as present, and much of a framework leads to a function that opens it.
    """
    waiting: list[ast.AST] = list(node.body) if isinstance(node, ast.FunctionDef) else [node]
    for each in waiting:
        first = each.args[0] if isinstance(each, ast.Call) and each.args else None
        if isinstance(first, ast.Constant) and isinstance(first.value, str) and _is_driver(first.value):
            continue
        yield each
        if isinstance(each, ast.AnnAssign):
            waiting += filter(None, [each.value])
        else:
            waiting += ast.iter_child_nodes(each)


def _is_driver(name: str) -> bool:
    return name.startswith("lib") and driver_symbols(name) is not None


def _spellings(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the dotted names that some nodes read, and each attribute that they read with a dot before it."""
    found = set()
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            found.add(_dotted(node))
            found.update([f".{node.attr}"] if isinstance(node, ast.Attribute) else ())
    return found


def _dotted(node: ast.AST) -> str:
    """Return an expression such as `a.b.c` as text, and any other as nothing."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""
