"""Keeps a trace to the modules that can change the outcome for one package."""

from abiscan.data.packages import FRAMEWORKS
from abiscan.loader.objects import Fault, Load, LoaderFault
from abiscan.loader.process import RTLD_GLOBAL, Process
from abiscan.python.finder import Spec
from abiscan.scanner.entry import Entry
from abiscan.scanner.packages import MEDIUM, SMALL, Unit
from abiscan.scanner.world import World
from abiscan.trace.values import Opening

_MOST_SEARCHED = 6


class UnitGuide:
    """Follows all of a package while one of its files is *pending*: failing so far, or open to a rival library.

    Other packages are followed while they can supply what is pending, or if they are broken. Otherwise only the
    source files that may load a library are.
    """

    def __init__(self, world: World, unit: Unit, process: Process, pending: list[Entry]) -> None:
        self._world, self._census, self._unit, self._process = world, world.census, unit, process
        self.pending = {entry: self._wants(entry) for entry in pending}
        self.forced: set[str] = set()
        self._reached: set[str] = set()
        # A package with no extension module may rest wholly on a library that it opens, however deep in its code.
        is_pure = not any(entry.module for entry in unit.entries)
        self._unseen = set(unit.hot) if len(unit.sources) <= MEDIUM and is_pure else set()
        self._broken = world.broken_dependencies(unit)
        self._review()

    def follows(self, spec: Spec, flags: int) -> bool:
        unit, origin = self._world.unit_of(spec.name), spec.origin or ""
        self._unseen.discard(origin)
        self._reached.add(origin)
        if spec.is_extension or spec.name in self.forced:
            return spec.name in self.forced or unit is self._unit or self._matters(unit, flags) or bool(unit.hot)
        if unit is self._unit:
            return bool(self.pending or self._broken or self._unseen) or self._may_load(unit, spec)
        return self._matters(unit, flags) or (self._world.loads_libraries(unit) and self._may_load(unit, spec))

    def is_done_with(self, spec: Spec, flags: int) -> bool:
        unit = self._world.unit_of(spec.name)
        # Only a large package is worth cutting short, and only if no other file of it has a loader to import.
        if len(unit.sources) <= MEDIUM or not unit.hot <= self._reached & {spec.origin}:
            return False
        return not (self.pending or self._broken if unit is self._unit else self._matters(unit, flags))

    def may_read(self, spec: Spec) -> bool:
        unit = self._world.unit_of(spec.name)
        return unit is self._unit or bool(unit.hot) or unit.name in FRAMEWORKS or self._is_own(unit)

    def faults_after_loading(self, name: str, path: str, load: Load) -> list[Fault]:
        return self._census.faults_after_loading(name, path, load)

    def faults_of_absent(self, name: str) -> tuple[str, list[Fault]] | None:
        entry = self._census.absent.get(name)
        return (entry.path, list(entry.faults)) if entry else None

    def opened(self, opening: Opening) -> None:
        """A file that would load by now will also load whenever the rest of the import comes to it."""
        if not self.pending or not opening.load or opening.faults:
            return
        names, changed = opening.load.names.keys(), False
        widens_scope = bool(opening.load.scope) and opening.load.scope[0].library in self._process.global_scope
        for entry, wanted in list(self.pending.items()):
            if entry.path == opening.path:
                del self.pending[entry]
            elif (entry.kind is LoaderFault.SYMBOL and widens_scope) or not names.isdisjoint(wanted):
                self._census.attempt(entry, self._process)
                self.pending[entry] = self._wants(entry)
                if not entry.faults and not self.pending[entry]:
                    del self.pending[entry]
            else:
                continue
            changed = True
        if changed:
            self._review()

    def _wants(self, entry: Entry) -> set[str]:
        """The sonames that, once loaded, would settle how a file fares."""
        brought = entry.brings or () if entry.faults else ()
        wanted = {
            *entry.missing,
            *self._world.contested.intersection(brought),
            *self._world.threats.get(entry.path, ()),
        }
        return {name for name in wanted if name not in self._process.names}

    def _review(self) -> None:
        """Find who may supply what is pending, and let go of files that no import reaches and nobody else can cure."""
        unit, suppliers = self._unit, self._world.suppliers
        self._sonames: set[str] = set().union(*self.pending.values())
        stuck = [e for e, names in self.pending.items() if e.missing and all(suppliers(n) <= {unit} for n in names)]
        if len(unit.sources) > SMALL and len(stuck) <= _MOST_SEARCHED:
            for entry in stuck:
                if not unit.may_reach(entry.stem) and not any(
                    unit.may_reach(name.partition(".")[0]) for name in entry.missing if suppliers(name)
                ):
                    del self.pending[entry]

    def _is_own(self, unit: Unit) -> bool:
        return unit.distribution is not None and unit.distribution is self._unit.distribution

    def _matters(self, unit: Unit, flags: int) -> bool:
        if self.pending and unit.entries and flags & RTLD_GLOBAL:
            return True
        if unit in self._broken or (self.pending and self._is_own(unit)):
            return True
        goals = [self._broken, *map(self._world.suppliers, self._sonames if self.pending else ())]
        if any(unit in each for each in goals):
            return True
        if not any(goals) or unit.distribution is None:
            return False
        needed = self._world.catalogue.dependencies(unit.distribution)
        return any(goal.distribution in needed and goal is not self._unit for each in goals for goal in each)

    def _may_load(self, unit: Unit, spec: Spec) -> bool:
        inside = tuple(f"{folder}/" for folder in spec.locations)
        return spec.name == unit.name or spec.origin in unit.hot or any(path.startswith(inside) for path in unit.hot)
