"""The outcome of every native file in an environment: alone first, and through its package's import where needed."""

import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from abiscan.data.packages import MAIN_FEATURES
from abiscan.environment.distribution import Distribution
from abiscan.loader.objects import Fault, LoaderFault
from abiscan.python.results import Gap, ModuleFault, Observation, Outcome, Verdict
from abiscan.python.runtime import Runtime
from abiscan.scanner.entry import Entry
from abiscan.scanner.packages import Unit
from abiscan.scanner.result import OrderConflict, Scan
from abiscan.scanner.world import World
from abiscan.trace.startup import run_startup

if TYPE_CHECKING:
    from abiscan.scanner.decide import Examination
    from abiscan.trace.values import Opening

_FAMILY = re.compile(rb"_Z[A-Z]*\d+[A-Za-z]\w|[A-Za-z]{2,}_")  # the start of a namespace, or a C prefix
_RECURSION_LIMIT = 4000  # imports nest some eighty deep, and each takes a dozen frames


@contextmanager
def tracing() -> Iterator[None]:
    """Room to recurse, and silence about the scanned code's dubious escapes."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        sys.setrecursionlimit(limit)


class Survey:
    """Use it within `tracing()`."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        run_startup(runtime)
        self.world = world = World(runtime, self._examine)
        self.census = world.census
        self._examined: dict[Unit, Examination | None] = {}
        self._seen_broken: dict[Unit, set[Unit]] = {}
        selected = [unit for unit in list(world.units.values()) if self._is_selected(unit)]
        for unit in self._suppliers_of(selected) + selected:
            self._examine(unit)
        for unit in selected:  # those that were examined before a package that they need was found broken
            if world.broken_dependencies(unit) - self._seen_broken.get(unit, set()) and unit not in world.broken:
                del self._examined[unit]
                self._examine(unit)
        self.entries = [
            entry for unit in selected for entry in unit.entries if runtime.installation.selected(entry.path)
        ]
        self.by_distribution: dict[Distribution, list[Entry]] = {}
        for entry in self.census.entries.values():
            self.by_distribution.setdefault(entry.distribution, []).append(entry)
        for unit in selected:
            examination = self._examined[unit]
            for name, cause in examination.failures if examination else ():
                self._blame(unit, name, cause)

    def import_after(self, first: str, entry: Entry) -> Sequence[Fault]:
        """How a module would fare in a process that has already imported another."""
        return self._trace(self.world.unit(entry.unit), first, only=entry).outcome_of(entry)

    def _trace(self, unit: Unit, after: str | None = None, only: Entry | None = None) -> "Examination":
        from abiscan.scanner.decide import Examination  # a small, sound environment never needs the tracer

        return Examination(self.runtime, self.world, unit, after, only)

    def _suppliers_of(self, units: list[Unit]) -> list[Unit]:
        """Whether or not they were asked about, it matters if these are broken."""
        missing = {name for unit in units for entry in unit.entries for name in entry.missing}
        return sorted({each for name in missing for each in self.world.suppliers(name)}, key=lambda each: each.name)

    def _is_selected(self, unit: Unit) -> bool:
        selected, origin = self.runtime.installation.selected, unit.spec and unit.spec.origin
        return bool(origin and selected(origin)) or any(selected(entry.path) for entry in unit.entries)

    def _examine(self, unit: Unit) -> None:
        if unit in self._examined:
            return
        self._examined[unit], world = None, self.world
        self._seen_broken[unit] = broken = world.broken_dependencies(unit)
        troubled = any(entry.faults or entry.path in world.threats for entry in unit.entries)
        if not unit.name or not (troubled or broken or unit.may_open_at_import):
            return
        examination = self._trace(unit)
        examination.conclude()
        framework = world.wanted_framework(unit)
        if framework and not examination.has_imported(framework):
            self._examine(world.unit(framework))
            failing = [entry for entry in unit.entries if entry.faults]
            examination = self._trace(unit, after=framework)
            examination.conclude()
            for entry in failing:
                entry.framework = framework
        self._examined[unit] = examination
        if examination.failures or (unit.name in self.census.modules and self.census.modules[unit.name].faults):
            world.broken.add(unit)
        if examination.opens_libraries:
            world.active.add(unit)
        self._find_entry_points(unit, examination)

    def _find_entry_points(self, unit: Unit, examination: "Examination") -> None:
        """Decide which files that the trace did not reach are opened later, and which are no modules at all."""
        unreached = [
            entry
            for entry in unit.entries
            if not entry.opened and (entry.kind is ModuleFault.NO_INIT or not (entry.module or entry.is_entry_point))
        ]
        if not any(entry.faults for entry in unit.entries) or not unreached:
            return
        code = (
            [other for other in self.world.units.values() if other.spec and other.distribution is unit.distribution]
            if unit.name in self.census.modules
            else [unit]
        )
        stems, loaders = {entry.stem for entry in unreached}, [other for other in code if other.loader_code]
        named = set().union(*(other.mentions(stems) for other in loaders))
        only_libraries = examination.guesses and not any(entry.module or entry.opened for entry in unit.entries)
        for entry in unreached:
            if entry.kind is ModuleFault.NO_INIT:
                if entry.stem in named or examination.guesses:
                    entry.faults, entry.blocked, entry.is_plain_library = (), False, True
            elif entry.kind is LoaderFault.SYMBOL:
                entry.is_entry_point = bool(loaders) and self._lacks_anothers_symbols(entry)
            elif entry.kind is not LoaderFault.STATIC_TLS:  # such a library is meant for LD_PRELOAD
                entry.is_entry_point = entry.stem in named or only_libraries or bool(MAIN_FEATURES.search(entry.path))

    def _lacks_anothers_symbols(self, entry: Entry) -> bool:
        """As opposed to symbols that a sibling or a host program is meant to supply."""
        catalogue = self.world.catalogue
        families = {match[0] for name, _ in entry.faults[0].symbols if (match := _FAMILY.match(name))}
        return any(
            catalogue.owner(catalogue.tidy(loaded.path)) not in (None, entry.distribution)
            and any(b"\0" + family in loaded.library.elf.dynamic.strings for family in families)
            for loaded in (entry.load.scope if entry.load else ())
        )

    def _blame(self, unit: Unit, name: str, cause: "Opening") -> None:
        """Mark the file that breaks an ordinary import, or stand in for one."""
        catalogue = self.world.catalogue
        entry = self.census.entries.get(catalogue.tidy(cause.path)) if cause.path else None
        if entry and entry.faults:
            if entry.breaks is None or entry.unit == unit.name:
                entry.breaks = name
            if entry not in self.entries:
                self.entries.append(entry)
            return
        owner = catalogue.owner(cause.opener) or unit.distribution or catalogue.python
        if owner is not unit.distribution and any(other.distribution is owner for other in self.world.broken):
            return  # its own examination tells that story
        stand_in = Entry(cause.opener, None, unit.name, owner)
        stand_in.record(self.runtime.process, cause.load, cause.faults)
        stand_in.breaks = name
        stand_in.is_entry_point = stand_in.opened = True
        stand_in.is_stand_in = True
        self.entries.append(stand_in)


def scan_environment(runtime: Runtime) -> Scan:
    with tracing():
        survey = Survey(runtime)
        census, world = survey.census, survey.world
        made = {entry: _outcome(entry) for entry in {*census.entries.values(), *survey.entries}}
        missing = {name for entry in made for name in entry.missing}
        return Scan(
            runtime,
            {path: made[entry] for path, entry in census.entries.items()},
            {name: made[entry] for name, entry in census.modules.items()},
            [made[entry] for entry in survey.entries],
            census.shadowed,
            census.gone,
            list(_conflicts(survey, made)),
            {name: [unit.name for unit in world.suppliers(name) if unit in world.active] for name in missing},
            (),
        )


def outcome_of_file(runtime: Runtime, path: str) -> Outcome:
    """Try a file that the scan had no reason to, in a fresh interpreter."""
    catalogue, load = runtime.installation.catalogue, runtime.process.attempt(path)
    entry = Entry(path, None, "", catalogue.owner(path) or catalogue.python)
    entry.record(runtime.process, load, load.faults)
    return _outcome(entry)


def _outcome(entry: Entry) -> Outcome:
    verdict = Verdict.UNDECIDED if entry.undecided else Verdict.LOADS
    if entry.faults:
        verdict = Verdict.FAILS
    elif entry.blocked or entry.is_plain_library:
        verdict = Verdict.BLOCKED if entry.blocked else Verdict.NOT_A_MODULE
    observation = Observation(
        entry.module or entry.path, entry.path, entry.faults, entry.process, entry._load, "", entry.brings or {}
    )
    gap = Gap(entry.path, entry.undecided) if entry.undecided else None
    return Outcome(
        entry.path, entry.module, entry.unit, entry.distribution, verdict, observation, entry.faults, entry.warning,
        gap, entry.is_entry_point, entry.is_stand_in, entry.opened, entry.breaks, entry.framework,
    )  # fmt: skip


def _conflicts(survey: Survey, made: dict[Entry, Outcome]) -> Iterator[OrderConflict]:
    selected, reported = set(survey.entries), set[Distribution]()
    for soname, victims, rivals in sorted(survey.world.contests, key=lambda contest: -len(contest.victims)):
        for victim in _one_per_distribution(victims):
            if victim not in selected or victim.distribution in reported:
                continue
            for rival in [e for e in _one_per_distribution(rivals) if e.distribution is not victim.distribution][:8]:
                faults = survey.import_after(rival.module or "", victim)
                picked, good = (
                    next((x for x in entry.load.scope if x.name == soname), None) if entry.load else None
                    for entry in (rival, victim)
                )
                if faults and picked and good:
                    first = rival.unit if survey.import_after(rival.unit, victim) else rival.module or ""
                    second = victim.unit if victim.opened else victim.module or ""
                    works = not survey.import_after(victim.module or "", rival)
                    reported.add(victim.distribution)
                    yield OrderConflict(soname, first, second, made[rival], made[victim], faults, picked, good, works)
                    break


def _one_per_distribution(entries: Sequence[Entry]) -> list[Entry]:
    chosen: dict[Distribution, Entry] = {}
    modules = [entry for entry in entries if entry.module and entry.loads and entry.load]
    for entry in sorted(
        modules, key=lambda e: (not e.opened, not MAIN_FEATURES.search(e.path), len(e.load.scope if e.load else ()))
    ):
        chosen.setdefault(entry.distribution, entry)
    return list(chosen.values())
