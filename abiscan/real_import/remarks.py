"""The diagnoses for pairs that fail together, and for predictions that did not come true."""

from collections.abc import Iterator, Sequence

from abiscan.diagnosis.causes.real_import import FailTogether, Overruled
from abiscan.diagnosis.findings import Diagnosis
from abiscan.diagnosis.lookup import Lookup
from abiscan.diagnosis.symptoms import Symptom
from abiscan.environment.distribution import Distribution
from abiscan.model import Evidence
from abiscan.python.results import Outcome
from abiscan.real_import.merge import UNFORESEEN
from abiscan.real_import.reading import Reader
from abiscan.real_import.together import Clash
from abiscan.scanner.result import OrderConflict
from abiscan.wording import basename, listed


def clashes(found: Sequence[Clash], reader: Reader, lookup: Lookup) -> Iterator[Diagnosis]:
    """Yield one diagnosis for each set of distributions that clash, unless the scan has predicted it."""
    told = {frozenset({each.victim.distribution, each.rival.distribution}) for each in lookup.scan.conflicts}
    for capture in lookup.scan.captures:
        told.add(frozenset({capture.victim.distribution, lookup.owner(capture.captor) or lookup.catalogue.python}))
    for clash in found:
        reading = reader.read(clash.failure, clash.victim, after=listed(each.distribution for each in clash.rivals))
        # What fails may be a module of a package that the victim imports.
        victim = reading.culprit if clash.failure.extension else clash.victim.distribution
        rivals = list(dict.fromkeys(each.distribution for each in clash.rivals))
        parties = frozenset({victim, *rivals})
        if parties in told:
            continue
        told.add(parties)
        first, second = clash.first or listed(each.name for each in clash.rivals), clash.failure.step.name
        # The other order may suit these two modules and break another one of the same packages.
        is_mutual = any(other.victim in clash.rivals and other.rivals == [clash.victim] for other in found)
        fails_both_ways = len(clash.rivals) == 1 and (is_mutual or not clash.other_order_works)
        cause = FailTogether(
            lookup.package(victim),
            tuple(map(lookup.package, rivals)),
            known=reading.diagnosis.cause if reading.code not in ("python-error", "start-up-failed") else None,
            working_order=(second, first) if clash.other_order_works and not fails_both_ways else None,
        )
        real = reading.diagnosis.symptom
        symptom = real._replace(
            code="import-order",
            severity="note" if reading.code == "python-error" else "warning",
            effect=f"{real.effect} after `import {first}`",
            distributions=sorted(each.name for each in parties) if fails_both_ways else [victim.name],
            evidence=[*reading.evidence(f"{first}, {second}", UNFORESEEN), *real.evidence],
        )
        yield Diagnosis.of(symptom, cause)


def overruled(outcomes: Sequence[Outcome], conflicts: Sequence[OrderConflict]) -> Iterator[Diagnosis]:
    """Yield a note for each distribution that was predicted to fail, and works."""
    by_distribution: dict[Distribution, list[Outcome]] = {}
    for outcome in sorted(outcomes, key=lambda each: not each.breaks):
        by_distribution.setdefault(outcome.distribution, []).append(outcome)
    for group in by_distribution.values():
        name = group[0].breaks or group[0].module
        effect = f"`import {name}` works" if name else f"{basename(group[0].path)} loads"
        yield _overruled(effect, group, group[0].faults[0].message)
    for conflict in conflicts:
        effect = f"`import {conflict.second}` works after `import {conflict.first}`"
        yield _overruled(effect, [conflict.victim], conflict.faults[0].message)


def _overruled(effect: str, outcomes: Sequence[Outcome], predicted: str) -> Diagnosis:
    symptom = Symptom(
        "overruled",
        "note",
        effect,
        distributions=[outcomes[0].distribution.name],
        files=list(dict.fromkeys(each.path for each in outcomes)),
        modules=[each.module for each in outcomes if each.module],
        evidence=[Evidence("scan", predicted, "predicted")],
    )
    return Diagnosis.of(symptom, Overruled())
