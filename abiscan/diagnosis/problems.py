"""Failing files, given their severity and grouped so that one cause is one problem."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from abiscan.data.packages import FRAMEWORKS, MAIN_FEATURES, OPTIONAL_STANDARD_MODULES
from abiscan.diagnosis.scene import Scene
from abiscan.environment.distribution import Distribution
from abiscan.environment.wheel_tags import wheel_differences
from abiscan.imports.entry import Entry
from abiscan.loader.library import Effect
from abiscan.loader.objects import Cause, Fault
from abiscan.model import Severity

CODES = {
    Cause.MISSING_LIBRARY: "missing-library",
    Cause.BAD_FILE: "damaged-file",
    Cause.TRUNCATED: "damaged-file",
    Cause.EXECUTABLE_STACK: "executable-stack",
    Cause.VERSION: "missing-version",
    Cause.CPU: "unsupported-cpu",
    Cause.SYMBOL: "undefined-symbol",
    Cause.STATIC_TLS: "static-tls",
    Cause.NO_INIT: "no-init-function",
    Cause.PLATFORM: "wrong-platform",
    Cause.NUMPY: "numpy-abi",
    Cause.MISSING_FILE: "missing-file",
}
_BUILT_FOR = r"[-_]?(?:(?:cuda|cu|rocm|ffmpeg|avx|sse)\d\w*|cpu|gpu|cuda|avx)\b"


class Problem(NamedTuple):
    code: str
    severity: Severity
    entries: list[Entry]  # the most telling first

    @property
    def distributions(self) -> list[Distribution]:
        return list(dict.fromkeys(entry.distribution for entry in self.entries))

    @property
    def faults(self) -> list[Fault]:
        """Those of its own kind. A file for another platform may fail in any way."""
        every = [fault for entry in self.entries for fault in faults_of(entry)]
        return [fault for fault in every if CODES[fault.cause] == self.code] or every


def faults_of(entry: Entry) -> Sequence[Fault]:
    return entry.faults or ([entry.warning] if entry.warning else [])


def platform_differences(scene: Scene, entry: Entry) -> list[tuple[str, str]]:
    """What a failing file was built for and what is here, where that is why it fails."""
    fault, own = faults_of(entry)[0], scene.target.platform
    if entry.is_stand_in or fault.cause in (Cause.MISSING_FILE, Cause.NUMPY, Cause.NO_INIT):
        return []
    found = scene.census.built_for(entry.path).differences(own)
    if found and fault.cause is not Cause.PLATFORM:  # a file that was opened is named for this Python
        found = [pair for pair in found if not pair[0].startswith("Python")]
    wheel = wheel_differences(entry.distribution.tags, own)
    if fault.cause is Cause.PLATFORM:
        return found or wheel or [("another build of Python", f"Python {own.python}")]
    return found or [
        pair for pair in wheel if fault.cause is not Cause.MISSING_LIBRARY or not pair[0].startswith("Python")
    ]


def find_problems(scene: Scene) -> list[Problem]:
    by_distribution: dict[Distribution, list[Entry]] = {}
    for entry in scene.survey.entries:
        by_distribution.setdefault(entry.distribution, []).append(entry)
    groups: dict[tuple[str, Severity, Hashable], list[Entry]] = {}
    for entries in by_distribution.values():
        for problem in _problems_of(scene, entries):
            groups.setdefault((problem.code, problem.severity, _shared_cause(scene, problem)), []).extend(
                problem.entries
            )
    return [Problem(code, severity, sorted(entries, key=_rank)) for (code, severity, _), entries in groups.items()]


def _rank(entry: Entry) -> tuple[int, ...]:
    is_main_package = entry.unit.lower() == entry.distribution.name.replace("-", "_")
    merits = entry.breaks, is_main_package, entry.opened, MAIN_FEATURES.search(entry.path), entry.module
    return *(not merit for merit in merits), len(entry.load.scope) if entry.load else 0


def _problems_of(scene: Scene, entries: list[Entry]) -> Iterator[Problem]:
    failing = [entry for entry in entries if faults_of(entry)]
    if not failing:
        return
    judge = _Judge(scene, entries[0].distribution)
    foreign = {entry for entry in failing if platform_differences(scene, entry)}
    severities = {entry: judge.severity(entry, entry in foreign) for entry in failing}
    if "error" not in severities.values():
        severities |= {entry: "error" for entry in failing if entry not in foreign and judge.leaves_nothing(entry)}
    codes = {entry: "wrong-platform" if entry in foreign else CODES[faults_of(entry)[0].cause] for entry in failing}
    errors = {(codes[entry], *entry.missing[:1]) for entry in failing if severities[entry] == "error"}
    groups: dict[tuple[str, Severity], list[Entry]] = {}
    for entry in failing:
        # What fails in the same way as an error is part of that error.
        joins = entry.faults and entry.is_entry_point and (codes[entry], *entry.missing[:1]) in errors
        groups.setdefault((codes[entry], "error" if joins else severities[entry]), []).append(entry)
    for (code, severity), members in groups.items():
        yield Problem(code, severity, sorted(members, key=_rank))


def _shared_cause(scene: Scene, problem: Problem) -> Hashable:
    """Equal for two distributions that fail for the very same reason."""
    entry, fault = problem.entries[0], problem.faults[0]
    if problem.code == "wrong-platform":
        return tuple(platform_differences(scene, entry))
    if problem.code == "missing-library":
        return frozenset(fault.name for fault in problem.faults)
    if problem.code == "numpy-abi":
        return scene.census.numpy.builds[entry.distribution].generation
    if problem.code == "missing-version":
        return scene.root.realpath(fault.path)
    culprit = fault.path or (fault.user.path if fault.user else entry.path)
    return (scene.owner(culprit) or culprit) if not entry.is_stand_in or fault.user else entry.distribution


class _Judge:
    """The table of severities in docs/findings.md, for one distribution."""

    def __init__(self, scene: Scene, distribution: Distribution) -> None:
        self._scene, self._distribution = scene, distribution
        self._entries = scene.survey.by_distribution.get(distribution, [])
        points = [entry for entry in self._entries if entry.is_entry_point and not entry.is_stand_in]
        self._nothing_loads = all(entry.faults for entry in points)
        modules = [entry for entry in points if entry.module]
        self._all_gone = all(entry.cause is Cause.MISSING_FILE for entry in modules or self._entries)
        self._no_module_loads = all(entry.faults for entry in modules)
        self._working = {_variant(entry) for entry in self._entries if not entry.faults}

    def severity(self, entry: Entry, foreign: bool) -> Severity:
        cause = faults_of(entry)[0].cause
        if self._distribution is self._scene.catalogue.python:
            return "note" if OPTIONAL_STANDARD_MODULES.match(entry.module or "") else "error"
        if not entry.faults:
            return "error" if cause is Cause.NUMPY and entry.undecided else "warning"
        if entry.breaks:
            return "error"
        if foreign:
            return self._foreign(entry)
        if cause is Cause.MISSING_FILE:
            return "error" if entry.opened or (self._all_gone and entry.module) else "note"
        if not entry.is_entry_point:
            return "note"
        if _variant(entry) in self._working and not (entry.opened and cause is not Cause.MISSING_LIBRARY):
            return "note"
        if cause is Cause.NO_INIT:
            return "error" if entry.opened else "note"
        if cause is Cause.SYMBOL and not (entry.opened or self._no_module_loads) and self._awaits_a_host(entry):
            return "note"
        if cause is not Cause.MISSING_LIBRARY or any(map(_met_foreign_copy, entry.faults)):
            return "error"
        if entry.module and self._no_module_loads and self._ships(entry.missing):
            return "error"
        if entry.opened and any(self._needs_other_generation(name) for name in entry.missing):
            return "error"
        return "warning" if MAIN_FEATURES.search(entry.path) else "note"

    def leaves_nothing(self, entry: Entry) -> bool:
        """Whether a failure that would be a note is all there is to the distribution."""
        if not (entry.faults and entry.is_entry_point) or entry.cause is Cause.MISSING_FILE:
            return False
        if self._distribution is self._scene.catalogue.python:
            return False
        if entry.cause is Cause.NO_INIT:
            return all(other.opened or other.cause is Cause.NO_INIT for other in self._entries)
        return self._nothing_loads

    def _foreign(self, entry: Entry) -> Severity:
        """Files for other platforms are often shipped on purpose."""
        if self._scene.census.is_foreign(self._distribution):
            return "error"
        tags = self._distribution.tags
        if tags and all(platform == "any" for _, _, platform in tags):
            return "note"
        return "error" if entry.module and (self._nothing_loads or entry.opened or entry.load) else "note"

    def _ships(self, sonames: list[str]) -> bool:
        """Its own libraries, as opposed to an optional back end's."""
        holders = [self._scene.census.by_name.get(name, ()) for name in sonames]
        return all(any(self._scene.owner(file.path) is self._distribution for file in files) for files in holders)

    def _awaits_a_host(self, entry: Entry) -> bool:
        """It takes its symbols from the process on purpose: from an absent framework, or in place of a sibling."""
        scene, reference = self._scene, entry.faults[0].symbols[0]
        if any(
            each.symbols.match(reference[0]) and not scene.target.finder.find(key) for key, each in FRAMEWORKS.items()
        ):
            return True
        siblings = [each.load.scope[0] for each in self._entries if each.module and not each.faults and each.load]
        return scene.linker.binder.definer(reference, siblings) is not None

    def _needs_other_generation(self, soname: str) -> bool:
        other = self._scene.other_generation(soname)
        return other is not None and not self._scene.is_system(other[0])


def _met_foreign_copy(fault: Fault) -> bool:
    """The library is where its own RPATH says, but for another machine."""
    return any(attempt.refusal.effect is Effect.SKIPPED and attempt.place.owner for attempt in fault.attempts)


def _variant(entry: Entry) -> str:
    """The same for files that differ only in the CUDA, FFmpeg or processor that they were built for."""
    folder, _, name = entry.path.rpartition("/")
    pattern = _BUILT_FOR if entry.module else rf"{_BUILT_FOR}|\d+$"
    return f"{folder}/{re.sub(pattern, '', name.partition('.')[0])}"
