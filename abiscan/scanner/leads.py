"""Passes the names that lead to a library from each module to those that import it."""

from collections.abc import Callable, Iterable, Mapping, Set

from stringzilla import contains

from abiscan import limits
from abiscan.data.openers import WORDS
from abiscan.python.runtime import Runtime
from abiscan.python.text import bindings
from abiscan.scanner.graph import ImportGraph
from abiscan.scanner.index import ImportIndex
from abiscan.trace.relevance import Known, Lead, Relevance


class Spread:
    def __init__(self, runtime: Runtime, graph: ImportGraph, index: ImportIndex, known: Mapping[str, Known]) -> None:
        """`known` holds what has been found before, all of which has been passed on within its own package."""
        self._runtime, self._graph, self._index, self._known = runtime, graph, index, known
        self._relevance: dict[str, Relevance] = {}
        self._passed_nearby = {name: set(each.exported) for name, each in known.items()}
        self._passed_elsewhere: dict[str, set[Lead]] = {}

    def within_package(self, openers: Iterable[str]) -> dict[str, Known]:
        """Start from the modules that name an opener. Returns what is known of each module that has leads."""
        return self._spread([name for name in openers if self._relevance_of(name)], across_packages=False)

    def across_packages(self) -> dict[str, Known]:
        """Start from all that is known. Returns what has changed."""
        return self._spread(sorted(self._known), across_packages=True)

    def _relevance_of(self, name: str) -> Relevance | None:
        spec = self._graph.source_module(name)
        if spec and spec.origin and name not in self._relevance:
            self._relevance[name] = Relevance(self._runtime.source(spec.origin), self._known.get(name))
        return self._relevance.get(name)

    def _spread(self, waiting: list[str], across_packages: bool) -> dict[str, Known]:
        for module in waiting:
            exported = self._relevance[module].exported if module in self._relevance else self._known[module].exported
            # Whoever calls a method that is named like an opener has been found by that name.
            leads = {lead for lead in exported if lead.method not in WORDS and lead.hops <= limits.LEAD_HOPS}
            if new := leads - self._passed_nearby.setdefault(module, set()):
                self._passed_nearby[module] |= new
                waiting += self._pass_on(module, new, self._index.nearby)
            if across_packages and (new := leads - self._passed_elsewhere.setdefault(module, set())):
                self._passed_elsewhere[module] |= new
                waiting += self._pass_on(module, new, self._index.elsewhere)
        found = {name: each.freeze() for name, each in self._relevance.items() if each.statements or each.exported}
        return {name: each for name, each in found.items() if each != self._known.get(name)}

    def _pass_on(self, module: str, leads: Set[Lead], search: Callable[[str, Iterable[str]], set[str]]) -> list[str]:
        """Give a module's leads to those that import and use them, which `search` looks for. Returns those."""
        spec, last = self._graph.source_module(module), module.rpartition(".")[2]
        by_name = search(module, {lead.name for lead in leads})
        stars = search(module, [f"{last} import *"])
        if spec and spec.locations:  # inside a package, dots alone can name it
            inside = {name for name in by_name | search(module, [". import *"]) if name.startswith(f"{module}.")}
            stars |= inside
        takers = stars | (by_name & (importers := search(module, [last])))
        dotted = [f".{lead.name}".encode("utf-8", "replace") for lead in leads if "." in module or lead.is_public]
        for name in importers - takers if dotted else ():
            other = self._graph.source_module(name)
            data = self._runtime.read(other.origin) if other and other.origin else b""
            if any(contains(data, word) for word in dotted):
                takers.add(name)
        return [name for name in sorted(takers - {module}) if self._take(name, module, leads)]

    def _take(self, importer: str, module: str, leads: Set[Lead]) -> bool:
        """Add to an importer those leads of a module that it can name, spelt as it would."""
        spelt: list[Lead] = []
        handed_on: Set[Lead] = set()
        for statement, package in self._graph.statements(importer):
            for local, meaning in bindings(statement, package).items():
                if meaning == f"{module}.*":
                    handed_on = {lead.imported() for lead in leads}
                elif meaning == module:
                    spelt += [
                        lead.imported(f"{local}.{lead.name}") for lead in leads if "." in module or lead.is_public
                    ]
                elif meaning.startswith(f"{module}."):
                    spelt += [lead.imported() for lead in leads if meaning == f"{module}.{lead.name}"]
        relevance = self._relevance_of(importer) if spelt or handed_on else None
        if relevance:
            relevance.exported.update(handed_on)
            relevance.add(sorted([*spelt, *handed_on]))
        return relevance is not None
