"""Failing files, grouped so that one cause is one problem."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from abiscan.data.packages import MAIN_FEATURES
from abiscan.diagnosis.scene import Scene
from abiscan.diagnosis.severity import Judge
from abiscan.environment.distribution import Distribution
from abiscan.environment.tags import wheel_differences
from abiscan.loader.objects import Fault, LoaderFault
from abiscan.model import Severity
from abiscan.python.platforms import built_for
from abiscan.python.results import ModuleFault, Outcome

CODES = {
    LoaderFault.MISSING_LIBRARY: "missing-library",
    LoaderFault.BAD_FILE: "damaged-file",
    LoaderFault.TRUNCATED: "damaged-file",
    LoaderFault.EXECUTABLE_STACK: "executable-stack",
    LoaderFault.VERSION: "missing-version",
    LoaderFault.CPU: "unsupported-cpu",
    LoaderFault.SYMBOL: "undefined-symbol",
    LoaderFault.STATIC_TLS: "static-tls",
    ModuleFault.NO_INIT: "no-init-function",
    ModuleFault.PLATFORM: "wrong-platform",
    ModuleFault.NUMPY: "numpy-abi",
    ModuleFault.MISSING_FILE: "missing-file",
}


class Problem(NamedTuple):
    code: str
    severity: Severity
    entries: list[Outcome]  # the most telling first

    @property
    def distributions(self) -> list[Distribution]:
        return list(dict.fromkeys(entry.distribution for entry in self.entries))

    @property
    def faults(self) -> list[Fault]:
        """Those of its own kind. A file for another platform may fail in any way."""
        every = [fault for entry in self.entries for fault in entry.complaints]
        return [fault for fault in every if CODES[fault.kind] == self.code] or every


def platform_differences(scene: Scene, entry: Outcome) -> list[tuple[str, str]]:
    """What a failing file was built for and what is here, where that is why it fails."""
    fault, own = entry.complaints[0], scene.runtime.platform
    if entry.is_stand_in or fault.kind in (ModuleFault.MISSING_FILE, ModuleFault.NUMPY, ModuleFault.NO_INIT):
        return []
    found = built_for(scene.runtime, entry.path).differences(own)
    if found and fault.kind is not ModuleFault.PLATFORM:  # a file that was opened is named for this Python
        found = [pair for pair in found if not pair[0].startswith("Python")]
    wheel = wheel_differences(entry.distribution.tags, own)
    if fault.kind is ModuleFault.PLATFORM:
        return found or wheel or [("another build of Python", f"Python {own.python}")]
    return found or [
        pair for pair in wheel if fault.kind is not LoaderFault.MISSING_LIBRARY or not pair[0].startswith("Python")
    ]


def find_problems(scene: Scene) -> list[Problem]:
    by_distribution: dict[Distribution, list[Outcome]] = {}
    for entry in scene.scan.reported:
        by_distribution.setdefault(entry.distribution, []).append(entry)
    groups: dict[tuple[str, Severity, Hashable], list[Outcome]] = {}
    for entries in by_distribution.values():
        for problem in _problems_of(scene, entries):
            groups.setdefault((problem.code, problem.severity, _shared_cause(scene, problem)), []).extend(
                problem.entries
            )
    return [Problem(code, severity, sorted(entries, key=_rank)) for (code, severity, _), entries in groups.items()]


def _rank(entry: Outcome) -> tuple[int, ...]:
    is_main_package = entry.package.lower() == entry.distribution.name.replace("-", "_")
    merits = entry.breaks, is_main_package, entry.opened, MAIN_FEATURES.search(entry.path), entry.module
    return *(not merit for merit in merits), len(entry.load.scope) if entry.load else 0


def _problems_of(scene: Scene, entries: list[Outcome]) -> Iterator[Problem]:
    failing = [entry for entry in entries if entry.complaints]
    if not failing:
        return
    judge = Judge(scene, entries[0].distribution)
    foreign = {entry for entry in failing if platform_differences(scene, entry)}
    severities = {entry: judge.severity(entry, entry in foreign) for entry in failing}
    if "error" not in severities.values():
        severities |= {entry: "error" for entry in failing if entry not in foreign and judge.leaves_nothing(entry)}
    codes = {entry: "wrong-platform" if entry in foreign else CODES[entry.complaints[0].kind] for entry in failing}
    errors = {(codes[entry], *entry.missing[:1]) for entry in failing if severities[entry] == "error"}
    groups: dict[tuple[str, Severity], list[Outcome]] = {}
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
        return getattr(fault.details, "generation", None)
    if problem.code == "missing-version":
        return scene.root.realpath(fault.path)
    culprit = fault.path or (fault.user.path if fault.user else entry.path)
    return (scene.owner(culprit) or culprit) if not entry.is_stand_in or fault.user else entry.distribution
