"""Two packages that bring different copies of one library."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.findings import Diagnosis
from abiscan.diagnosis.lookup import Copy, Lookup
from abiscan.diagnosis.symptoms import Symptom, symbols_of, versions_of
from abiscan.model import Evidence
from abiscan.remedy.actions import Action, Manual
from abiscan.scanner.result import OrderConflict
from abiscan.wording import basename


@dataclass(frozen=True)
class ImportOrder(Cause):
    soname: str
    rival: str  # the distribution whose copy is loaded first
    picked: Copy
    good: Copy
    working_order: tuple[str, str] | None

    def words(self) -> Words:
        return Words(
            f"{self.rival} loads another {basename(self.soname)}",
            "a process keeps the first copy that it loads, and that one lacks what the second import needs",
            [self.picked.shown_as("picked"), self.good.shown_as("good")],
        )

    def actions(self) -> Sequence[Action]:
        if self.working_order:
            return [Manual("import {} before {}".format(*self.working_order))]
        shared = f"install releases that share one {self.soname}"
        return [Manual(f"neither order works: use them in separate processes, or {shared}")]

    def libraries(self) -> Sequence[str]:
        return [self.soname]


def import_order(conflict: OrderConflict, lookup: Lookup) -> Diagnosis:
    victim, rival, faults = conflict.victim, conflict.rival, conflict.faults
    # The other order may suit these two modules and break another one of the same packages.
    fails_both_ways = any(
        other.victim.distribution is rival.distribution and other.rival.distribution is victim.distribution
        for other in lookup.scan.conflicts
    )
    has_an_order = conflict.other_order_works and not fails_both_ways
    cause = ImportOrder(
        conflict.soname,
        str(rival.distribution),
        lookup.picked(conflict.picked),
        lookup.copy(conflict.good.path),
        working_order=(conflict.second, conflict.first) if has_an_order else None,
    )
    versions = versions_of(faults)
    symptom = Symptom(
        "import-order",
        "warning",
        f"`import {conflict.second}` will fail after `import {conflict.first}`",
        distributions=[victim.distribution.name],
        files=[victim.path],
        modules=[victim.module] if victim.module else [],
        message=faults[0].message,
        symbols=symbols_of(faults),
        versions=versions,
        evidence=[Evidence("needs", f"{versions[0]} of {faults[0].name}")] if versions else [],
    )
    return Diagnosis.of(symptom, cause)
