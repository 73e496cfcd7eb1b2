"""The import graph: which modules an import may reach, and which of them may open a library as they run.

It holds every source file that an ordinary import reaches. It errs only towards too many edges, so an import that
reaches nothing of interest here reaches nothing of interest when it is traced.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from itertools import repeat
from typing import NamedTuple

from abiscan.data.openers import WORDS
from abiscan.python.finder import Spec
from abiscan.python.outline import Outline, package_of
from abiscan.python.runtime import Runtime
from abiscan.python.text import Import, bindings, named_modules
from abiscan.scanner.absent import AbsentModules
from abiscan.trace.relevance import Lead, Relevance


class Node(NamedTuple):
    imports: frozenset[str] = frozenset()  # with its parent, and with native modules that import cannot find
    mentions_opener: bool = False
    is_dynamic: bool = False  # it may import by a computed name, or change where import looks
    has_unknown_import: bool = False  # it names a module that is not on sys.path
    raises: bool = False  # and does so outside any condition or `try`
    is_absent: bool = False  # it is a native module that import cannot find


class ImportGraph:
    def __init__(self, runtime: Runtime, absent: AbsentModules) -> None:
        self._runtime, self._finder, self._absent = runtime, runtime.finder, absent
        self.nodes: dict[str, Node] = {}
        self.acting: set[str] = set()  # running one may open a library, or import by a computed name
        self.absent: set[str] = set()  # native modules that import cannot find
        self.raising: set[str] = set()
        self.with_unknown_import: set[str] = set()
        self._imports: dict[str, frozenset[str]] = {}  # of the nodes that are linked
        self._importers: dict[str, set[str]] = {}
        self._relevance: dict[str, Relevance] = {}
        self._targets: dict[tuple[bytes, bytes, str], tuple[list[str], bool]] = {}
        self._submodules: dict[str, set[str]] = {}

    def ordinary_imports(self, package: str) -> list[str]:
        """Return a package's name, and its namesake submodule's if it has one, as `pyzbar.pyzbar` is."""
        namesake = f"{package}.{package.rpartition('.')[2]}"
        return [package, namesake] if self._finder.find(namesake) or namesake in self._absent.recorded else [package]

    def read(self, package: str) -> dict[str, Node]:
        """Read what one package's import reaches, short of other top-level packages. Returns the new nodes."""
        found: dict[str, Node] = {}
        waiting = self.ordinary_imports(package)
        for name in waiting:
            if name not in self.nodes and ("." in name or name == package):
                skipped = len(self._runtime.skipped)
                self.nodes[name] = node = self._node(name)
                waiting += node.imports.difference(self.nodes)
                if len(self._runtime.skipped) == skipped:  # or the main process has to meet it, to report it
                    found[name] = node
        return found

    def add(self, nodes: Mapping[str, Node]) -> None:
        """Take over what a worker has read."""
        self.nodes.update(nodes)

    def link(self, names: Iterable[str]) -> None:
        """Make the graph whole from some modules on, reading whatever has not been read."""
        new = [name for name in dict.fromkeys(names) if name not in self._imports]
        self._imports.update(dict.fromkeys(new, frozenset()))
        for name in new:
            node = self.nodes.get(name) or self._node(name)
            self._imports[name] = node.imports
            for other in node.imports:
                self._importers.setdefault(other, set()).add(name)
                if other not in self._imports:
                    self._imports[other] = frozenset()
                    new.append(other)
            self._sort(name, node)
        if new:
            self._spread_relevance(set(new))

    def relevance(self, spec: Spec) -> Relevance | None:
        """Return what is known of a module's leads, those that it imports included."""
        if spec != self._finder.find(spec.name):
            return None
        self.link([spec.name])
        return self._relevance.get(spec.name)

    def reach(self, start: str, goals: Sequence[Set[str]], barriers: Sequence[Set[str]]) -> set[str] | None:
        """Return all that an import reaches without passing a barrier, or None if that includes a goal."""
        seen, frontier = {start}, {start}
        while frontier:
            if not all(each.isdisjoint(frontier) for each in goals):
                return None
            frontier = set().union(*map(self._imports.__getitem__, frontier)) - seen
            for barrier in barriers:
                frontier = frontier - barrier
            seen |= frontier
        return seen

    def leading_to(self, names: Iterable[str]) -> set[str]:
        """Return the modules whose import may reach any of some others."""
        seen = frontier = set(names)
        while frontier:
            frontier = set().union(*(self._importers.get(name, ()) for name in frontier)) - seen
            seen = seen | frontier
        return seen

    def dependencies_first(self, starts: Iterable[str]) -> Iterator[str]:
        """Yield each module that some imports reach after all that it imports, as far as cycles allow."""
        seen: set[str] = set()
        stack: list[tuple[str | None, Iterator[str]]] = [(None, iter(starts))]
        while stack:
            name = next((each for each in stack[-1][1] if each not in seen), None)
            if name is not None:
                seen.add(name)
                stack.append((name, iter(sorted(self._imports[name] - seen))))
            elif done := stack.pop()[0]:
                yield done

    def _sort(self, name: str, node: Node) -> None:
        if node.is_dynamic:
            self.acting.add(name)
        if node.is_absent:
            self.absent.add(name)
        if node.raises:
            self.raising.add(name)
        if node.has_unknown_import:
            self.with_unknown_import.add(name)
        if node.mentions_opener:
            self._relevance_of(name)

    def _node(self, name: str) -> Node:
        spec, parent = self._finder.find(name), name.rpartition(".")[0]
        imports = {parent} if parent else set()
        if spec is None or not spec.origin or not spec.origin.endswith(".py"):
            return Node(frozenset(imports), is_absent=not (spec and spec.origin) and bool(self._absent.get(name)))
        outline, has_unknown_import, raises = self._runtime.outlines.of(spec), False, False
        for number, (statement, home) in enumerate(_statements(outline, spec)):
            key = statement.module, statement.names, home if statement.module.startswith(b".") else ""
            if key not in self._targets:
                self._targets[key] = self._resolve(statement, home)
            names, is_found = self._targets[key]
            imports.update(names)
            if not is_found:
                has_unknown_import = True
                raises = raises or (not statement.indent and number < len(outline.statements))
        imports.discard(name)
        return Node(frozenset(imports), outline.mentions_opener, outline.effect.is_dynamic, has_unknown_import, raises)

    def _resolve(self, statement: Import, package: str) -> tuple[list[str], bool]:
        """Return the modules that one statement imports, and whether those that it names exist."""
        found, all_exist = [], True
        for name, taken in named_modules(statement, package):
            top = name.partition(".")[0]
            if self._runtime.is_in_stdlib(self._finder.find(top), top):
                found += [native.name] if (native := self._runtime.native_behind(top)) else []
            elif spec := self._finder.find(name):
                found += [name, *self._submodules_among(spec, taken.values())]
            else:
                while name and self._finder.find(name) is None and not self._absent.get(name):
                    name = name.rpartition(".")[0]
                nearest = self._finder.find(name) if name else None
                found += [name] if name else []
                # A module that is no package serves its submodules by itself, as six and pybind11 modules do.
                all_exist = all_exist and nearest is not None and not nearest.locations
        return found, all_exist

    def _submodules_among(self, package: Spec, names: Collection[str]) -> list[str]:
        if not package.locations or not names:
            return []
        stems, may_be_unbuilt = self._submodules_of(package), self._absent.may_be_unbuilt
        return [
            f"{package.name}.{name}"
            for name in names
            if name in stems or (name[0] == "_" and may_be_unbuilt(name, stems))
        ]

    def _submodules_of(self, package: Spec) -> set[str]:
        if package.name not in self._submodules:
            names = set(self._absent.recorded_in(package.name))
            for folder in package.locations:
                listing = self._runtime.installation.folders.listing(folder)
                names.update(listing.directories, [file.partition(".")[0] for file in listing.files])
            self._submodules[package.name] = names
        return self._submodules[package.name]

    def _origin(self, name: str) -> str:
        spec = self._finder.find(name)
        return spec.origin if spec and spec.origin and spec.origin.endswith(".py") else ""

    def _relevance_of(self, name: str) -> Relevance:
        if name not in self._relevance:
            self._relevance[name] = Relevance(self._runtime.source(self._origin(name)))
        return self._relevance[name]

    def _spread_relevance(self, new: set[str]) -> None:
        """Pass the names that lead to a library on to the modules that import them, and see who uses one as it runs."""
        waiting = [name for name in self._relevance if name in new or not new.isdisjoint(self._importers.get(name, ()))]
        passed_on: dict[str, set[Lead]] = {}
        while waiting:
            relevance = self._relevance[name := waiting.pop()]
            if relevance.acting:
                self.acting.add(name)
            # An importer that calls a method named like an opener has been marked for that.
            leads = {lead for lead in relevance.exported if lead.method not in WORDS} - passed_on.setdefault(
                name, set()
            )
            passed_on[name] |= leads
            importers = self._importers.get(name, set()) if leads else set()
            for importer in importers if name in new else importers & new:
                if used := self._leads_used(importer, name, leads):
                    self._relevance_of(importer).add(used)
                    waiting.append(importer)

    def _leads_used(self, importer: str, module: str, offered: set[Lead]) -> list[Lead]:
        """Return those of a module's leads that an importer has in its text, spelt as they are there."""
        spec, origin = self._finder.find(importer), self._origin(importer)
        if spec is None or not origin:
            return []
        data = self._runtime.read(origin)
        leads = {lead for lead in offered if lead.name.encode("utf-8", "replace") in data}
        outline = self._runtime.outlines.of(spec) if leads or b"import *" in data else None
        spelt: list[Lead] = []
        for statement, package in _statements(outline, spec) if outline else ():
            for local, meaning in bindings(statement, package).items():
                if meaning == f"{module}.*":
                    self._relevance_of(importer).exported.update(offered)
                    return list(offered)
                if meaning == module:
                    spelt += [lead.renamed(f"{local}.{lead.name}") for lead in leads]
                else:
                    spelt += [lead for lead in leads if meaning == f"{module}.{lead.name}"]
        return spelt


def _statements(outline: Outline, spec: Spec) -> list[tuple[Import, str]]:
    """Return a module's own import statements and then those that it runs by calls, each with its package."""
    return [*zip(outline.statements, repeat(package_of(spec))), *outline.effect.imports]
