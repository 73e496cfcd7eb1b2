"""A Python that does not start."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.findings import Diagnosis
from abiscan.diagnosis.lookup import Lookup
from abiscan.diagnosis.symptoms import Symptom
from abiscan.loader.process import Process
from abiscan.remedy.actions import Action, Manual, SetVariable
from abiscan.remedy.plan import entries_of


@dataclass(frozen=True)
class CannotStart(Cause):
    reason: str
    variable: str = ""  # it starts without one entry of this
    entry: str = ""

    def words(self) -> Words:
        return Words("nothing can be imported", self.reason)

    def actions(self) -> Sequence[Action]:
        if self.variable:
            return [SetVariable(self.variable, drop=(self.entry,))]
        return [Manual("install that Python and its libraries again, or create the environment anew")]


def cannot_start(python: str, cause: CannotStart) -> Diagnosis:
    effect = f"{python} will not start"
    symptom = Symptom("broken-interpreter", "error", effect, ["python"], files=[python], message=cause.reason)
    return Diagnosis.of(symptom, cause)


def stopped_by_loader(lookup: Lookup) -> Diagnosis:
    """Explain an interpreter whose own libraries do not load."""
    python, reason = lookup.installation.interpreter.path, lookup.runtime.process.startup.faults[0].message
    for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
        entries = entries_of(lookup.installation.system.variables, name)
        for entry in entries:
            value = ":".join(each for each in entries if each != entry)
            if not Process(lookup.linker.with_variable(name, value)).startup.faults:
                return cannot_start(python, CannotStart(reason, name, entry))
    return cannot_start(python, CannotStart(reason))
