"""Which packages a scan traces, and which modules a trace follows.

`Exhaustive` follows everything. `Pruning` follows a module only if the import graph shows a way from it to a *goal*:
something that may fail, or that may change how a file fares. Both must give the same report, and the tests hold
them to that.
"""

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

from abiscan import debug
from abiscan.loader.objects import LoaderFault
from abiscan.loader.process import RTLD_GLOBAL, RTLD_NOW, Process
from abiscan.python.finder import Spec
from abiscan.python.results import Observation, Trace
from abiscan.python.runtime import Runtime
from abiscan.scanner.candidates import Candidate
from abiscan.scanner.graph import ImportGraph
from abiscan.scanner.packages import Package, Packages
from abiscan.scanner.rivals import Contest

if TYPE_CHECKING:
    from abiscan.trace.importer import ImportState


class Groundwork(NamedTuple):
    """What is known of an environment before any trace."""

    runtime: Runtime
    packages: Packages
    graph: ImportGraph
    contests: Sequence[Contest]


class Selector(Protocol):
    """Chooses the modules of one trace."""

    def follows(self, spec: Spec, state: "ImportState") -> bool: ...

    def known_failure(self, name: str, state: "ImportState") -> Sequence[Observation]: ...

    def observed(self, observation: Observation) -> None: ...

    def wider(self, process: Process) -> "Selector | None":
        """Return a selector for a second try, if something failed that a module which was left out may cure."""


class Policy(Protocol):
    def __init__(self, groundwork: Groundwork) -> None: ...

    def needs_trace(self, package: Package) -> bool: ...

    def selector(self, package: Package, process: Process, wanted: Iterable[str] = ()) -> Selector:
        """`wanted` names sonames of which it matters which copy the trace loads."""

    def learn(self, trace: Trace, completed: Iterable[str]) -> None:
        """Hear of a package's trace, and of the modules that it followed to their end."""


class Exhaustive:
    """Traces every package and follows every module. It is the standard that pruning is held to."""

    def __init__(self, groundwork: Groundwork) -> None:
        pass

    def needs_trace(self, package: Package) -> bool:
        return True

    def selector(self, package: Package, process: Process, wanted: Iterable[str] = ()) -> Selector:
        return self

    def learn(self, trace: Trace, completed: Iterable[str]) -> None:
        pass

    def follows(self, spec: Spec, state: "ImportState") -> bool:
        return True

    def known_failure(self, name: str, state: "ImportState") -> Sequence[Observation]:
        return ()

    def observed(self, observation: Observation) -> None:
        pass

    def wider(self, process: Process) -> None:
        return None


class Pruning:
    """Is given the packages dependencies first, so that what one trace has settled spares those that follow."""

    def __init__(self, groundwork: Groundwork) -> None:
        self.groundwork = groundwork
        self.troubled = {name for name, each in groundwork.packages.modules.items() if _is_troubled(each.alone)}
        self.cleared: set[str] = set()  # modules whose import is known not to fail in an ordinary process
        self.failures: dict[str, Sequence[Observation]] = {}  # the causes, for each package whose import fails
        self._finished: set[str] = set()
        self._outside_copies: dict[str, set[int]] = {}  # what code has opened from outside the environment, by soname
        self._threats: dict[Candidate, set[str]] = {}  # the sonames whose other copies would break a file
        for contest in groundwork.contests:
            for victim in contest.victims:
                self._threats.setdefault(victim, set()).add(contest.soname)

    @property
    def goals(self) -> list[Set[str]]:
        """The modules whose import may fail, or may open a library."""
        return [self.troubled, self.groundwork.graph.acting, self.groundwork.graph.absent]

    def needs_trace(self, package: Package) -> bool:
        self._finished.add(package.name)
        if any(each.alone.faults or self.threats_to(each) for each in package.candidates) or self.contests_of(package):
            return True
        graph = self.groundwork.graph
        for name in graph.ordinary_imports(package.name):
            reached = graph.reach(name, self.goals, [self.cleared])
            if reached is None:
                return True
            self.cleared |= reached
        if package.distribution is not self.groundwork.runtime.installation.catalogue.python:
            debug.say("skip", f"`import {package.name}` reaches nothing that may fail or open a library")
        return False

    def selector(self, package: Package, process: Process, wanted: Iterable[str] = ()) -> Selector:
        return _Pruner(self, package, process, set(wanted), is_thorough=bool(wanted))

    def learn(self, trace: Trace, completed: Iterable[str]) -> None:
        for failure in trace.failures:
            if failure.module == trace.package and trace.framework is None:
                self.failures[trace.package] = failure.causes
        if trace.framework is None:
            unit = self.groundwork.runtime.finder.unit
            self.cleared.update(name for name in completed if unit(name) in self._finished)
        for each in trace.observations:
            if not each.faults and self.groundwork.packages.candidate_at(each.path) is None:
                for soname, fingerprint in each.brings.items():
                    self._outside_copies.setdefault(soname, set()).add(fingerprint)

    def threats_to(self, candidate: Candidate) -> set[str]:
        """Return the sonames of which another copy may be loaded before a file's own."""
        brings, copies = candidate.alone.brings, self._outside_copies
        found = {soname for soname in copies.keys() & brings.keys() if copies[soname] != {brings[soname]}}
        return found | self._threats.get(candidate, set())

    def contests_of(self, package: Package) -> list[Contest]:
        """Return the contests in which a package's import may reach both sides."""
        names = self.groundwork.graph.ordinary_imports(package.name) if self.groundwork.contests else []
        return [
            contest
            for contest, to_rivals, to_victims in self._ways_to_contests
            if not to_rivals.isdisjoint(names) and not to_victims.isdisjoint(names)
        ]

    @cached_property
    def _ways_to_contests(self) -> list[tuple[Contest, set[str], set[str]]]:
        leading_to = self.groundwork.graph.leading_to
        return [
            (contest, leading_to(_import_names(contest.rivals)), leading_to(_import_names(contest.victims)))
            for contest in self.groundwork.contests
        ]


class _Pruner:
    """Prunes one trace.

    Modules that earlier traces have cleared are left out, except while something is *pending*: a file of the package
    that fails so far, or a soname of which the process has no copy yet and the copy matters.
    """

    def __init__(
        self, pruning: Pruning, package: Package, process: Process, wanted: set[str], is_thorough: bool
    ) -> None:
        self._pruning, self._package, self._process = pruning, package, process
        self._runtime, self._packages, self._graph, _ = pruning.groundwork
        self._is_thorough, self._asked_for = is_thorough, wanted
        self._contests = pruning.contests_of(package)
        self._threats = wanted.union(*map(pruning.threats_to, package.candidates))
        self._own_goals = {each.module for each in package.candidates if each.module and pruning.threats_to(each)}
        self._failing = {each: each.alone for each in package.candidates if self._may_be_cured(each)}
        self._unexplained: list[Observation] = []  # failures of anything else
        self._dull: dict[tuple[bool, ...], set[str]] = {}  # for each kind of state, modules that reach no goal
        self._review()

    def _may_be_cured(self, candidate: Candidate) -> bool:
        if not isinstance(candidate.alone.kind, LoaderFault):
            return False
        return candidate.module is not None or self._package.mentions_opener

    def _review(self) -> None:
        """Work out what is pending, now that the process has changed."""
        names, contested = self._process.names, {contest.soname for contest in self._pruning.groundwork.contests}
        wanted = self._threats.union(contest.soname for contest in self._contests)
        for observation in self._failing.values():
            wanted.update(observation.missing, contested.intersection(observation.brings))
        self._wanted = wanted - names.keys()
        self._is_pending = bool(self._failing or self._wanted or self._is_thorough)
        self._bringers = {each.module for name in self._wanted for each in self._packages.bringers(name) if each.module}
        self._victims: set[str] = set(self._own_goals)
        for contest in self._contests:
            loaded = names.get(contest.soname)
            if loaded is None or loaded.library.fingerprint == contest.fingerprint:
                self._victims.update(_import_names(contest.victims))
        self._dull.clear()

    def observed(self, observation: Observation) -> None:
        candidate = self._packages.candidate_at(observation.path)
        if observation.faults:
            self._dull.clear()  # the modules that fail with it will run again if they are imported again
            if observation.attempt and isinstance(observation.kind, LoaderFault) and candidate not in self._failing:
                self._unexplained.append(observation)
            return
        load = observation.load
        if not self._is_pending or load is None:
            return
        widens_scope = bool(load.scope) and load.scope[0].library in self._process.global_scope
        changed = [
            each
            for each, last in self._failing.items()
            if each is candidate or widens_scope or not self._wanted.isdisjoint(load.names)
        ]
        # A file that would load by now will also load whenever the rest of the import comes to it.
        for each in changed:
            attempt = self._process.attempt(each.path)
            if attempt.faults:
                self._failing[each] = Observation.of(each.path, each.path, self._process, attempt, None)
            else:
                del self._failing[each]
        if changed or not self._wanted.isdisjoint(load.names):
            self._review()

    def follows(self, spec: Spec, state: "ImportState") -> bool:
        graph, name = self._graph, spec.name
        if spec != self._runtime.finder.find(name):
            return True  # code has changed where import looks, so the graph knows nothing of this file
        graph.link([name])
        is_global = bool(state.flags & RTLD_GLOBAL)  # what it loads may cure one file, or capture another's symbols
        dull = self._dull.setdefault((is_global, state.is_guarded, state.path_has_changed), set())
        if name in dull:
            return False
        always: list[Set[str]] = [self._victims, self._bringers]
        if is_global:
            always.append(self._packages.modules.keys())
        if state.is_guarded:
            always.append(graph.raising)  # which way the `try` goes may depend on them
        unless_cleared = self._pruning.goals
        if state.path_has_changed:
            unless_cleared.append(graph.with_unknown_import)
        if self._is_pending:
            always, unless_cleared = always + unless_cleared, []
        if unless_cleared and name not in self._pruning.cleared:
            reached = graph.reach(name, always + unless_cleared, [state.imported, dull, self._pruning.cleared])
            if reached is None:
                return True
        else:
            reached = {name}
        if any(always):
            reached = graph.reach(name, always, [state.imported, dull])
            if reached is None:
                return True
            reached = reached if self._is_pending else {name}
        dull |= reached
        return False

    def known_failure(self, name: str, state: "ImportState") -> Sequence[Observation]:
        """Spare a long chain of dependents from following the same failing import again and again."""
        causes, start = self._pruning.failures.get(name, ()), self._runtime.process
        if not causes or state.is_guarded or state.path_has_changed or state.variables_have_changed:
            return ()
        if state.flags != RTLD_NOW or len(self._process.global_scope) != len(start.global_scope):
            return ()
        loaded = self._process.names.keys() - start.names.keys()
        is_unaffected = all(loaded.isdisjoint([*each.missing, *each.brings, each.name]) for each in causes)
        return causes if is_unaffected and not self._is_pending else ()

    def wider(self, process: Process) -> Selector | None:
        sonames = {name for each in self._unexplained for name in (*each.missing, *each.brings)}
        wanted = {name for name in sonames if self._may_differ(name)} | self._asked_for
        if not self._unexplained or (self._is_thorough and wanted == self._asked_for):
            return None
        return _Pruner(self._pruning, self._package, process, wanted, is_thorough=True)

    def _may_differ(self, soname: str) -> bool:
        """Say whether a module that was left out could have loaded a copy of a library that the trace lacked."""
        copies = {each.alone.brings[soname] for each in self._packages.bringers(soname) if each.module}
        is_missing = any(soname in each.missing for each in self._unexplained)
        return len(copies) > (0 if is_missing else 1)


def _is_troubled(alone: Observation) -> bool:
    return bool(alone.faults or alone.inspection.suspicion)


def _import_names(candidates: Iterable[Candidate]) -> list[str]:
    """Return what has to be imported for each file to be loaded."""
    return [each.module or each.package for each in candidates]
