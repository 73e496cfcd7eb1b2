"""Imports all packages in one process, and narrows a failure to the pair that causes it."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from abiscan.real_import.alone import Trial
from abiscan.real_import.plan import Subject
from abiscan.real_import.pool import Task
from abiscan.real_import.results import Failure, Step
from abiscan.scanner.result import OrderConflict

Item = TypeVar("Item")

_MOST_CLASHES = 6  # for each direction


class Suspect(NamedTuple):
    """An import that works alone, and failed among the others."""

    trial: Trial
    failure: Failure
    earlier: Sequence[Trial]


class Clash(NamedTuple):
    """An import that fails after another."""

    victim: Subject
    failure: Failure
    rivals: Sequence[Subject]  # one, unless it takes several together
    first: str  # the import of the only rival that does it
    other_order_works: bool


def import_together(trials: Sequence[Trial]) -> Task[list[Suspect]]:
    """Return one import for each different failure."""
    suspects: dict[tuple[object, ...], Suspect] = {}
    remaining = list(trials)
    while len(remaining) > 1 and len(suspects) < _MOST_CLASHES:
        run = yield _steps_of(remaining)
        stopped = None
        for number, trial in enumerate(remaining):
            failures = [run.failures.pop(step.name) for step in trial.sound if step.name in run.failures]
            if failures:  # the first may have caused the rest
                suspects.setdefault(failures[0].identity, Suspect(trial, failures[0], remaining[:number]))
            if any(each.ends_the_process for each in failures):
                stopped = trial
        if stopped is None:
            break
        remaining.remove(stopped)
    return list(suspects.values())[:_MOST_CLASHES]


def _steps_of(trials: Sequence[Trial]) -> list[Step]:
    return [step for trial in trials for step in trial.sound]


def narrow(suspect: Suspect, lightest_first: Sequence[Trial]) -> Task[Clash | None]:
    """Find what has to be imported first for a failure to come about. Returns None if it does not come again."""
    victim, name = suspect.trial.subject, suspect.failure.step.name
    second = victim.steps_to(name)
    # A package is lighter than those that import it, so this order finds the one that holds the code.
    candidates = [trial for trial in lightest_first if trial in suspect.earlier]
    rivals, failure = yield from _halve(candidates, _steps_of, second)
    if failure is None:  # it may take the victim's other modules too, or the very order in which it was seen
        second = list(suspect.trial.sound[: suspect.trial.sound.index(suspect.failure.step) + 1])
        failure = (yield _steps_of(suspect.earlier) + second).failure_of(name)
        if failure is None or not suspect.earlier:
            return None
        rivals, nearer = yield from _halve(suspect.earlier, _steps_of, second)
        failure = nearer or failure
    if len(rivals) > 1:
        return Clash(victim, failure, [each.subject for each in rivals], "", other_order_works=False)

    rival = rivals[0].subject

    def steps_to(steps: Sequence[Step]) -> list[Step]:
        return [each for step in steps for each in rival.steps_to(step.name)]

    first, nearer = yield from _halve(rivals[0].sound, steps_to, second)
    swapped = yield second + steps_to(first)
    return Clash(victim, nearer or failure, [rival], first[0].name if len(first) == 1 else "", not swapped.failures)


def _halve(
    items: Sequence[Item], steps_of: Callable[[Sequence[Item]], list[Step]], second: Sequence[Step]
) -> Task[tuple[list[Item], Failure | None]]:
    """Keep whichever half of some items makes an import fail after it, until one is left or neither half does."""
    failure = None
    while len(items) > 1:
        middle = len(items) // 2
        for half in (items[:middle], items[middle:]):
            run = yield [*steps_of(half), *second]
            if found := run.failure_of(second[-1].name):
                items, failure = half, found
                break
        else:
            break
    return list(items), failure


def try_conflict(conflict: OrderConflict, trials: Sequence[Trial]) -> Task[bool]:
    """Say whether a predicted conflict is disproved: its module really loads in the order that should fail."""
    subjects = {trial.subject.name: trial.subject for trial in trials}
    steps = []
    for outcome, name in ((conflict.rival, conflict.first), (conflict.victim, conflict.second)):
        steps += subjects[outcome.package].steps_to(name) if outcome.package in subjects else [Step(name)]
    run = yield steps
    return not run.failures and os.path.realpath(conflict.victim.path) in run.loaded
