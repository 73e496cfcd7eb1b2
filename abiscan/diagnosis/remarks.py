"""Notes about files that do load, and about what could not be decided. Healthy environments have these too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.findings import Diagnosis
from abiscan.diagnosis.lookup import Lookup
from abiscan.diagnosis.symptoms import Symptom
from abiscan.environment.distribution import Distribution
from abiscan.python.results import Gap, Outcome
from abiscan.wording import listed

if TYPE_CHECKING:
    from abiscan.remedy.actions import Action

_MOST_REASONS = 3


@dataclass(frozen=True)
class NeedsDriver(Cause):
    sonames: tuple[str, ...]

    def words(self) -> Words:
        explanation = f"the driver's {listed(self.sonames)} is not here, and was counted as present"
        return Words("it needs the GPU driver at run time", explanation)

    def libraries(self) -> Sequence[str]:
        return self.sonames


@dataclass(frozen=True)
class NeedsImport(Cause):
    framework: str

    def words(self) -> Words:
        name = self.framework
        return Words(f"it needs `import {name}` first", f"it has no search path to {name}'s libraries")

    def actions(self) -> Sequence["Action"]:
        from abiscan.remedy.actions import Manual

        return [Manual(f"import {self.framework} first")]


@dataclass(frozen=True)
class Undecided(Cause):
    reasons: tuple[str, ...]
    has_modules: bool  # otherwise it is only about source code

    def words(self) -> Words:
        question = "whether it loads" if self.has_modules else "which libraries it opens"
        shown = self.reasons if len(self.reasons) <= _MOST_REASONS + 1 else self.reasons[:_MOST_REASONS]
        explanation = "; ".join(shown)
        if len(shown) < len(self.reasons):
            explanation += f"; and {len(self.reasons) - len(shown)} more reasons"
        return Words(f"{question} cannot be told without running it", explanation)


def remarks(lookup: Lookup) -> Iterator[Diagnosis]:
    """Yield at most one note of each code for each distribution."""
    sound: dict[Distribution, list[Outcome]] = {}
    for outcome in lookup.scan.reported:
        if not outcome.faults:
            sound.setdefault(outcome.distribution, []).append(outcome)
    gaps: dict[Distribution, list[Gap]] = {}
    for gap in lookup.scan.gaps:
        gaps.setdefault(lookup.owner(gap.path) or lookup.catalogue.python, []).append(gap)

    for distribution in {**sound, **gaps}:
        outcomes = sound.get(distribution, [])
        if found := [each for each in outcomes if each.absent_drivers]:
            yield _note("needs-driver", NeedsDriver(tuple(found[0].absent_drivers)), distribution, found, lookup)
        if found := [each for each in outcomes if each.framework]:
            yield _note("needs-import", NeedsImport(found[0].framework or ""), distribution, found, lookup)
        found = [each for each in outcomes if each.gap and each.module and not each.warning]
        unfollowed = gaps.get(distribution, [])
        if found or unfollowed:
            reasons = [each.gap.reason for each in found if each.gap] + [gap.reason for gap in unfollowed]
            cause = Undecided(tuple(dict.fromkeys(reasons)), has_modules=bool(found))
            yield _note("undecided", cause, distribution, found, lookup, [gap.path for gap in unfollowed])


def _note(
    code: str,
    cause: Cause,
    distribution: Distribution,
    outcomes: Sequence[Outcome],
    lookup: Lookup,
    sources: Sequence[str] = (),
) -> Diagnosis:
    names = [each.module or each.stem for each in outcomes] or [lookup.short(path) for path in sources]
    symptom = Symptom(
        code,
        "note",
        f"{listed(names, 1)} of {distribution}",
        distributions=[distribution.name],
        files=list(dict.fromkeys([*(each.path for each in outcomes), *sources])),
        modules=[each.module for each in outcomes if each.module],
    )
    return Diagnosis.of(symptom, cause)
