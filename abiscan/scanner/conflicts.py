"""Pairs of packages that fail when they are imported in one order."""

from collections.abc import Iterator, Mapping, Sequence, Set

from abiscan.data.packages import MAIN_FEATURES
from abiscan.environment.distribution import Distribution
from abiscan.loader.objects import Fault, Loaded
from abiscan.python.results import Outcome
from abiscan.scanner.candidates import Candidate
from abiscan.scanner.result import OrderConflict
from abiscan.scanner.rivals import Contest
from abiscan.scanner.tracing import Tracer

_MOST_RIVALS = 8  # all that bring one copy have the same effect, unless their own code loads another first


def find_conflicts(
    tracer: Tracer,
    contests: Sequence[Contest],
    outcomes: Mapping[str, Outcome],
    reported: Set[Outcome],
    opened: Set[str],
) -> Iterator[OrderConflict]:
    """Yield one conflict for each distribution that another can break.

    `opened` holds the paths of the victims that their package's ordinary import loads.
    """
    done: set[Distribution] = set()
    for soname, _, rivals, victims in sorted(contests, key=lambda contest: -len(contest.victims)):
        likeliest_rivals = _one_for_each_distribution(rivals, outcomes, set())
        for victim in _one_for_each_distribution(victims, outcomes, opened):
            if victim not in reported or victim.distribution in done:
                continue
            others = [each for each in likeliest_rivals if each.distribution is not victim.distribution]
            attempts = (
                _try_order(tracer, soname, each, victim, victim.path in opened) for each in others[:_MOST_RIVALS]
            )
            if conflict := next(filter(None, attempts), None):
                done.add(victim.distribution)
                yield conflict


def _one_for_each_distribution(
    candidates: Sequence[Candidate], outcomes: Mapping[str, Outcome], opened: Set[str]
) -> list[Outcome]:
    """Return the working module of each that a user is most likely to import."""

    def rank(outcome: Outcome) -> tuple[bool, bool, int]:
        return outcome.path not in opened, not MAIN_FEATURES.search(outcome.path), len(libraries[outcome.path])

    libraries = {each.path: each.alone.brings for each in candidates}
    chosen: dict[Distribution, Outcome] = {}
    for outcome in sorted((outcomes[each.path] for each in candidates if each.module), key=rank):
        if outcome.loads:
            chosen.setdefault(outcome.distribution, outcome)
    return list(chosen.values())


def _try_order(tracer: Tracer, soname: str, rival: Outcome, victim: Outcome, is_opened: bool) -> OrderConflict | None:
    def faults_after(first: str | None, second: Outcome) -> Sequence[Fault]:
        return tracer.process_after(first or "", second.package, soname).attempt(second.path).faults

    picked, good = _copy(rival, soname), _copy(victim, soname)
    if picked is None or good is None or not (faults := faults_after(rival.module, victim)):
        return None
    return OrderConflict(
        soname=soname,
        first=rival.package if faults_after(rival.package, victim) else rival.module or "",
        second=victim.package if is_opened else victim.module or "",
        rival=rival,
        victim=victim,
        faults=faults,
        picked=picked,
        good=good,
        other_order_works=not faults_after(victim.module, rival),
    )


def _copy(outcome: Outcome, soname: str) -> Loaded | None:
    return next((each for each in outcome.load.scope if each.name == soname), None) if outcome.load else None
