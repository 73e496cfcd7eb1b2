"""Cython modules that were built against another build of a module whose classes or C functions they import."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.checks.cython.details import Difference, Mismatch
from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.logged import Logged, LoggedFailure
from abiscan.diagnosis.lookup import Copy, Lookup
from abiscan.diagnosis.problems import Problem
from abiscan.environment.distribution import Distribution
from abiscan.model import Evidence
from abiscan.remedy.actions import Action, InstallFromConda, Manual, Rebuild, Reinstall, Upgrade
from abiscan.remedy.matching import Unmet
from abiscan.remedy.package import Package
from abiscan.wording import listed, subject

_PYTHONS_MODULES = sys.stdlib_module_names | {"__builtin__"}
_ABSENT = {
    "module": Difference.MODULE_ABSENT,
    "class": Difference.CLASS_ABSENT,
    "function": Difference.FUNCTION_ABSENT,
}
# Cython spells a name of a module as __pyx_obj_7raysect_4core_Name, with each package's length in front.
_C_PREFIX = re.compile(r"(?:struct )?__pyx_(?:obj|t|opt_args)_(?=\d)")
_LENGTH = re.compile(r"\d{1,3}")


def _mismatch_of_scan(problem: Problem) -> Mismatch:
    details = problem.fault.details
    assert isinstance(details, Mismatch)
    return details


def _mismatch_of_log(failure: LoggedFailure) -> Mismatch:
    module, name = failure.provider, failure.name
    if failure.kind in _ABSENT:
        return Mismatch(_ABSENT[failure.kind], module, "", name)
    if failure.kind == "signature":
        return Mismatch(Difference.SIGNATURE, module, "", name, failure.expected or None, failure.found or None)
    if not failure.expected:
        return Mismatch(Difference.CLASS_SHRANK, module, "", name)
    expected, found = int(failure.expected), int(failure.found)
    return Mismatch(
        Difference.CLASS_GREW if found > expected else Difference.CLASS_SHRANK, module, "", name, expected, found
    )


def _what_differs(mismatch: Mismatch, only_warns: bool) -> str:
    name = f"{mismatch.module}.{mismatch.name}"
    match mismatch.difference:
        case Difference.MODULE_ABSENT:
            return f"its compiled code imports {mismatch.module}, which this release does not have"
        case Difference.CLASS_ABSENT:
            return f"its compiled code imports the class {name}, which this release does not have"
        case Difference.FUNCTION_ABSENT:
            return (
                f"{mismatch.module} does not export {mismatch.name or 'a C function'}, which Cython fetches at import"
            )
        case Difference.SIGNATURE:
            return f"{name} has another C signature than the one that Cython compiled in"
        case Difference.CLASS_GREW if only_warns:
            return f"the class {name} has grown. Cython only warns, but any subclass overwrites the new fields"
    return f"the class {name} has another size than the one that Cython compiled in"


def _evidence(mismatch: Mismatch) -> list[Evidence]:
    """Show both sizes or signatures."""
    name, expected, found = f"{mismatch.module}.{mismatch.name}", mismatch.expected, mismatch.found
    if isinstance(expected, int) and isinstance(found, int):
        return [Evidence("needs", f"{name} of {expected} bytes"), Evidence("has", f"{name} of {found} bytes")]
    if mismatch.difference is Difference.SIGNATURE:
        pairs = [("needs", expected), ("has", found)]
        return [Evidence(label, _readable(text)) for label, text in pairs if isinstance(text, str)]
    return []


def _readable(signature: str) -> str:
    """Take the module's name out of each type of a C signature."""
    first, *rest = _C_PREFIX.split(signature)
    for part in rest:
        while length := _LENGTH.match(part):
            part = part[length.end() + int(length[0]) + 1 :]
        first += part
    return first


@dataclass(frozen=True)
class SharedType(Cause):
    """Modules from one release of Cython share its helper classes, through a module that the first one makes."""

    user: Package
    name: str

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        return cls(logged.user, logged.first.name) if logged.first.kind == "shared" else None

    def words(self) -> Words:
        return Words(
            f"{self.user} and a module that was loaded before it disagree on Cython's own {self.name}",
            "one release of Cython generated both, so they share that class, but they were compiled with different "
            "options",
        )

    def actions(self) -> Sequence[Action]:
        return [Upgrade((self.user,)), Rebuild(self.user, "another release of Cython")]


@dataclass(frozen=True)
class MixedModules(Cause):
    """The importer and the exporter belong to one project."""

    user: Package
    mismatch: Mismatch
    only_warns: bool
    importer: Copy | None = None  # a log has only its name
    releases: tuple[str, ...] = ()  # those that are recorded as installed
    unrecorded: tuple[str, ...] = ()  # the failing files that no installer lists

    @classmethod
    def from_scan(cls, problem: Problem, lookup: Lookup) -> Cause | None:
        mismatch, user, catalogue = _mismatch_of_scan(problem), problem.first.distribution, lookup.catalogue
        exporter = lookup.owner(mismatch.path)
        if exporter is None or exporter.name != user.name:
            return None
        paths = [each.path for each in problem.outcomes if each.distribution is user]
        is_recorded = mismatch.path in catalogue.claims and not catalogue.conda
        return cls(
            lookup.package(user),
            mismatch,
            only_warns=not problem.first.faults,
            importer=lookup.copy(problem.first.path),
            releases=tuple(each.version for each in catalogue.all if (each.name, each.site) == (user.name, user.site)),
            unrecorded=tuple(path for path in paths if is_recorded and path not in catalogue.claims),
        )

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        first = logged.first
        # After a crash, the trace may well end in the package whose class grew.
        if first.package != first.provider.partition(".")[0] or first.kind == "grown":
            return None
        return cls(logged.user, _mismatch_of_log(first), only_warns=False)

    def words(self) -> Words:
        summary = f"the files of {self.user} come from different builds"
        if len(self.releases) > 1:
            summary = f"{self.user.name} {listed(self.releases)} are installed over each other"
        elif self.unrecorded:
            summary = f"a module is left over from another release of {self.user.name}"
        evidence = _evidence(self.mismatch)
        if self.importer:
            evidence = [*evidence, *self.importer.history]
        return Words(summary, _what_differs(self.mismatch, self.only_warns), evidence)

    def actions(self) -> Sequence[Action]:
        if self.unrecorded:
            return [Manual("delete what is left over, which no installer will", ("rm", *self.unrecorded))]
        cleanly = Manual(f"uninstall {self.user.name} until none is left, delete its folder, and install it once")
        reinstall = Reinstall((self.user,), fresh=True)
        return [reinstall, cleanly] if self.importer else [cleanly]


@dataclass(frozen=True)
class OtherExporter(Cause):
    users: tuple[Package, ...]
    exporter: Package
    mismatch: Mismatch
    only_warns: bool
    unmet: Unmet | None = None
    recipe: tuple[str, str] | None = None  # the user's conda package, and what it asks of the exporter's
    history: tuple[Evidence, ...] = ()
    has_other_users: bool = True  # something that works requires the exporter

    @classmethod
    def from_scan(cls, problem: Problem, lookup: Lookup) -> Cause | None:
        mismatch = _mismatch_of_scan(problem)
        exporter = lookup.owner(mismatch.path)
        others = set(lookup.catalogue.all).difference(problem.distributions)
        return cls(
            tuple(map(lookup.package, problem.distributions)),
            lookup.package(exporter) if exporter else Package(mismatch.module.partition(".")[0]),
            mismatch,
            only_warns=not problem.first.faults,
            unmet=_unmet(problem.distributions, exporter, lookup) if exporter else None,
            recipe=lookup.conda_requirement(problem.first.path, mismatch.path),
            history=lookup.history(mismatch.path),
            has_other_users=exporter is None or any(exporter.name in each.required_names for each in others),
        )

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        first, top = logged.first, logged.first.provider.partition(".")[0]
        names = dict.fromkeys(each.package for each in logged.failures if each.package not in ("", top))
        return cls(
            tuple(map(Package, names or ["the importing package"])),
            Package("Python", is_python=True) if top in _PYTHONS_MODULES else Package(top),
            _mismatch_of_log(first),
            only_warns=first.kind == "grown",
        )

    def words(self) -> Words:
        # Sizes and functions come and go in both directions, so only a requirement tells which release is the later.
        age = "another"
        if self.unmet:
            age = "a newer" if self.unmet.is_too_old else "an older"
        summary = f"{subject(self.users, 'was', 'were')} built for {age} {self.exporter.name}"
        explanation = _what_differs(self.mismatch, self.only_warns)
        if self.unmet:
            explanation = f"{self.unmet}; {explanation}"
        elif self.exporter.version:
            summary += f" than {self.exporter.version}"
        return Words(summary, explanation, [*_evidence(self.mismatch), *self.history])

    def actions(self) -> Sequence[Action]:
        users, exporter = self.users, self.exporter
        rebuilds = [Rebuild(user, exporter) for user in users]
        if exporter.is_python:
            return [Reinstall(users, fresh=True), *rebuilds]
        if not exporter.version:
            match = Manual(f"install the {exporter} that {listed(users)} was built for; `pip check` may name it")
            return [match, Upgrade(users, suits=f"the installed {exporter}"), *rebuilds]
        released = tuple(user for user in users if user.from_index)
        moves: list[Action] = [Upgrade(released, keep=exporter)] if released else []
        if self.unmet:
            install = self.unmet.install
            return [*moves, install, *rebuilds] if install.contested else [install, *moves, *rebuilds]
        if exporter.from_index and released:
            # Nothing says which of the two is behind, and their latest releases are the likeliest to match.
            both = Upgrade((*released, exporter))
            moves = [*moves, both] if self.has_other_users else [both, *moves]
        if self.recipe:
            moves.insert(0, InstallFromConda((self.recipe[1],), user=self.recipe[0]))
        return [*moves, *rebuilds]


def _unmet(users: Sequence[Distribution], exporter: Distribution, lookup: Lookup) -> Unmet | None:
    return next(filter(None, (lookup.matcher.unmet(user, exporter) for user in users)), None)
