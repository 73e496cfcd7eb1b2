"""How the packages of an environment bear on each other: who supplies a soname, and who is broken."""

from collections.abc import Callable
from functools import cached_property

from abiscan.data.packages import FRAMEWORKS, OPTIONAL_STANDARD_MODULES
from abiscan.python.runtime import Runtime
from abiscan.scanner.alone import Census
from abiscan.scanner.conflicts import find_contests
from abiscan.scanner.packages import Unit, installed_units


class World:
    def __init__(self, runtime: Runtime, examine: Callable[[Unit], None]) -> None:
        self._runtime, self._examine = runtime, examine
        self.catalogue = runtime.installation.catalogue
        self.units: dict[str, Unit] = {}
        self.census = Census(runtime, meanwhile=self._find_units)
        self.census.add_named_files()
        self.census.add_libraries(lambda name, files: self.unit(name).may_open(len(files)))
        for entry in self.census.entries.values():
            self.unit(entry.unit).entries.append(entry)
        self.contests = find_contests(
            (e for e in self.census.entries.values() if e.is_entry_point or not e.module),
            runtime.linker.binder,
            self.catalogue,
        )
        self.contested = {contest.soname for contest in self.contests}
        self.threats: dict[str, set[str]] = {}  # by path, the sonames whose other copies would break a file
        for contest in self.contests:
            for victim in contest.victims:
                self.threats.setdefault(victim.path, set()).add(contest.soname)
        self._alone = [(entry.unit, entry.brings or ()) for entry in self.census.entries.values()]
        self._by_soname: dict[str, frozenset[Unit]] = {}
        self.broken: set[Unit] = set()  # its own ordinary import fails
        self.active: set[Unit] = set()  # its import opens a library or changes the dlopen flags

    def _find_units(self) -> None:
        selected = self._runtime.installation.selected
        for name in installed_units(self._runtime):
            if (spec := self.unit(name).spec) and spec.origin and selected(spec.origin):
                _ = self.unit(name).is_seen_to_open

    def unit(self, name: str) -> Unit:
        if name not in self.units:
            self.units[name] = Unit(self._runtime, name, self._runtime.finder.find(name) if name else None)
        return self.units[name]

    def unit_of(self, module: str) -> Unit:
        return self.unit(self._runtime.finder.unit(module))

    @cached_property
    def _suppliers(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for unit, names in self._alone:
            for name in names:
                found.setdefault(name, set()).add(unit)
        return found

    def suppliers(self, soname: str) -> frozenset[Unit]:
        """The packages whose import may load it."""
        if soname not in self._by_soname:
            holders = {self._runtime.finder.unit(file.package) for file in self.census.by_name.get(soname, ())}
            self._by_soname[soname] = frozenset(map(self.unit, holders.union(self._suppliers.get(soname, ())) - {""}))
        return self._by_soname[soname]

    def loads_libraries(self, unit: Unit) -> bool:
        """Whether importing it, or calling it, opens a library."""
        if not unit.hot:
            return False
        self._examine(unit)
        return unit in self.active or any(not entry.module for entry in unit.entries)

    def broken_dependencies(self, unit: Unit) -> set[Unit]:
        if not self.broken or unit.distribution is None or not any(entry.module for entry in unit.entries):
            return set()
        needed = self.catalogue.dependencies(unit.distribution)
        return {
            other
            for other in self.broken
            if other is not unit
            and (other.distribution in needed or other.distribution is unit.distribution or self._is_essential(other))
            and unit.distribution is not self.catalogue.python
        }

    def _is_essential(self, unit: Unit) -> bool:
        return unit.distribution is self.catalogue.python and not OPTIONAL_STANDARD_MODULES.match(unit.name)

    def wanted_framework(self, unit: Unit) -> str | None:
        """The installed framework whose libraries or symbols the package's files still lack."""
        for name, framework in FRAMEWORKS.items():
            host = self.units.get(name)
            if host is None or host.spec is None or host is unit:
                continue
            required = unit.distribution is not None and host.distribution in self.catalogue.dependencies(
                unit.distribution
            )
            for entry in unit.entries:
                symbols = entry.faults[0].symbols if entry.faults else ()
                if any(framework.symbols.match(symbol) for symbol, _ in symbols) or any(
                    framework.libraries.match(soname) or (required and host in self.suppliers(soname))
                    for soname in entry.missing
                ):
                    return name
        return None
