"""One package's import, traced, and what that says about each of its native files."""

from collections.abc import Sequence
from copy import copy

from abiscan.data.packages import MAIN_FEATURES, OPENED_AFTER
from abiscan.loader.objects import Fault, Loaded, LoaderFault
from abiscan.loader.process import RTLD_GLOBAL, RTLD_NOW
from abiscan.python.results import ModuleFault
from abiscan.python.runtime import Runtime
from abiscan.scanner import benefit
from abiscan.scanner.entry import Entry
from abiscan.scanner.packages import Unit
from abiscan.scanner.pruning import UnitGuide
from abiscan.scanner.world import World
from abiscan.trace.importer import Tracer
from abiscan.trace.values import Opening, Raised


class Examination:
    def __init__(
        self, runtime: Runtime, world: World, unit: Unit, after: str | None = None, only: Entry | None = None
    ) -> None:
        """`after` names a module that the user imports first. With `only`, no entry is changed."""
        self._runtime, self._world, self._census, self._unit = runtime, world, world.census, unit
        self.process = runtime.process.fork()
        self._pending = [copy(only)] if only else [entry for entry in unit.entries if self._is_pending(entry)]
        self._guide = UnitGuide(world, unit, self.process, self._pending)
        self._tracer = Tracer(runtime, self.process, self._guide)
        self.failures: list[tuple[str, Opening]] = []  # each ordinary import that fails, with each cause
        self._stopped = False  # by something that is not native, and may be a misreading
        self._blocked: list[str] = []
        if after:
            self._import(after, ordinary=False)
        self._import(unit.name, ordinary=self._is_ordinary())
        namesake = f"{unit.name}.{unit.name.rpartition('.')[2]}"
        if not self._blocked and (runtime.finder.find(namesake) or namesake in self._census.absent):
            self._import(namesake, ordinary=True)

    def _is_ordinary(self) -> bool:
        """Nobody imports a private top-level module, or a library that is only named like one."""
        module = self._census.modules.get(self._unit.name)
        return module is None or not (
            "." in self._unit.name or self._unit.name[0] == "_" or module.kind is ModuleFault.NO_INIT
        )

    def _is_pending(self, entry: Entry) -> bool:
        if entry.path in self._world.threats:
            return True
        return bool(entry.faults) and (entry.module is not None or self._unit.loader_code)

    def _import(self, name: str, ordinary: bool) -> Raised | None:
        self._guide.forced.update(name.rsplit(".", count)[0] for count in range(name.count(".") + 1))
        raised = self._tracer.trace(name)
        if raised and raised.causes:
            self._blocked.append(name)
            self.failures += [(name, cause) for cause in raised.causes if ordinary]
        self._stopped |= bool(raised and not raised.causes)
        return raised

    @property
    def opens_libraries(self) -> bool:
        openings = self._tracer.openings
        return bool(self._tracer.opener.guesses) or any(
            opening.load and not opening.faults and opening.name not in self._census.modules for opening in openings
        )

    def outcome_of(self, entry: Entry) -> Sequence[Fault]:
        return self.process.attempt(entry.path).faults

    def has_imported(self, name: str) -> bool:
        return self._tracer.has_imported(name)

    @property
    def guesses(self) -> bool:
        """Whether it opens something by a name that could not be worked out."""
        return bool(self._tracer.opener.guesses)

    def conclude(self) -> None:
        """Give every entry of the package its outcome."""
        by_import = len(self._tracer.openings)
        if any(entry.faults and entry.module for entry in self._unit.entries) and self._unit.name not in self._blocked:
            for package in sorted({(entry.module or "").rpartition(".")[0] for entry in self._unit.entries} - {""}):
                self._import(package, ordinary=False)
        seen: set[Entry] = set()
        for number, opening in enumerate(self._tracer.openings):
            if entry := self._own_entry(opening):
                if entry not in seen or entry.faults:
                    entry.record(self.process, opening.load, opening.faults)
                seen.add(entry)
                entry.opened |= number < by_import and bool(opening.opener or self.failures)
                entry.is_entry_point |= bool(opening.opener)
        for entry in self._unit.entries:
            if (
                entry not in seen
                and entry.brings is not None
                and (entry in self._pending or self._meets_other_copy(entry))
            ):
                self._census.attempt(entry, self.process, self._tracer.opener.flags if entry.module else RTLD_NOW)
            blocked = bool(entry.module) and any(f"{entry.module}.".startswith(f"{name}.") for name in self._blocked)
            entry.blocked = blocked
            if self._unit.name in self._blocked and entry not in seen:
                # The rest of the import that fails might have loaded these.
                entry.faults = [each for each in entry.faults if each.name not in self._census.by_name or each.path]
            elif entry.kind in (LoaderFault.MISSING_LIBRARY, LoaderFault.SYMBOL):
                self._allow_for_unseen_code(entry)
        self._excuse([cause for _, cause in self.failures if self._may_come_from_an_import(cause)], all_or_none=True)

    def _own_entry(self, opening: Opening) -> Entry | None:
        if opening.path is None:
            return None
        path = opening.path if opening.path in self._census.entries else self._world.catalogue.tidy(opening.path)
        entry = self._census.entries.get(path)
        if entry is None and self._runtime.root.kind(path):
            owner = self._world.catalogue.owner(path)
            if owner is not None and owner is self._unit.distribution:
                self._unit.entries.append(entry := self._census.entry(path, None, self._unit.name))
        return entry if entry and entry.unit == self._unit.name else None

    def _meets_other_copy(self, entry: Entry) -> bool:
        names = self.process.names
        return any(
            name in names and names[name].library.fingerprint != own for name, own in (entry.brings or {}).items()
        )

    def _allow_for_unseen_code(self, entry: Entry) -> None:
        """What lies in the environment may be loaded by code that the trace did not get through."""
        process, sibling = self.process.fork(), OPENED_AFTER.get(entry.path.rpartition("/")[2])
        if sibling:
            process.dlopen(f"{entry.path.rpartition('/')[0]}/{sibling}", RTLD_NOW | RTLD_GLOBAL)
        if entry.kind is LoaderFault.SYMBOL:
            supplied = benefit.promote_definer(entry, self._possible_definers(entry), process)
        else:
            supplied = (
                benefit.preload_libraries(self._census.by_name, entry, process)
                if sibling or self._may_have_missed(entry)
                else []
            )
        if not supplied:
            return
        self._census.attempt(entry, process)
        if not entry.faults:
            entry.undecided = None if sibling else f"it loads if the package's code has loaded {', '.join(supplied)}"
            self._excuse([cause for _, cause in self.failures if self._own_entry(cause) is entry])

    def _possible_definers(self, entry: Entry) -> list[Loaded]:
        catalogue = self._world.catalogue
        if not self._tracer.opener.scope_is_known:
            near = catalogue.dependencies(entry.distribution) | {entry.distribution}
            loads = (
                other.load for other in self._census.entries.values() if other.distribution in near and not other.faults
            )
            return [loaded for load in loads if load for loaded in load.scope]
        if entry.module and not entry.opened and self._unit.loader_code:  # a function may promote a framework first
            return [
                each
                for each in self.process.objects.values()
                if catalogue.owner(catalogue.tidy(each.path)) is not entry.distribution
            ]
        return []

    def _may_come_from_an_import(self, cause: Opening) -> bool:
        """Whether a package that was imported but not followed ships the library, and may have said where."""
        if cause.path or cause.faults[0].kind is not LoaderFault.MISSING_LIBRARY or cause.faults[0].user:
            return False
        return any(map(self._tracer.has_passed_over, benefit.holders(self._census.by_name, cause.faults[0].name)))

    def _excuse(self, causes: list[Opening], all_or_none: bool = False) -> None:
        """Take back the failures that some causes brought about; with `all_or_none`, one excuses all."""
        if causes:
            self.failures = [pair for pair in self.failures if not all_or_none and pair[1] not in causes]
            if not self.failures:
                self._blocked.clear()
                for entry in self._unit.entries:
                    entry.blocked = False

    def _may_have_missed(self, entry: Entry) -> bool:
        tracer = self._tracer
        if tracer.gave_up or self.guesses or self._stopped or not (entry.module or entry.opened):
            return not MAIN_FEATURES.search(entry.path)
        # A compiled module's own imports cannot be read.
        earlier = (self._census.entries.get(opening.path or "") for opening in tracer.openings if not opening.faults)
        return any(other and other.module and other.distribution is entry.distribution for other in earlier)
