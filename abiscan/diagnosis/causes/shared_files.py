"""Two installations that wrote the same native files, so that what is on disk is a mixture of two builds."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.causes.wrong_copy import writers_of
from abiscan.diagnosis.findings import Diagnosis
from abiscan.diagnosis.lookup import Copy, Lookup
from abiscan.diagnosis.symptoms import Symptom
from abiscan.environment.distribution import Distribution
from abiscan.model import Evidence
from abiscan.python.results import Outcome
from abiscan.remedy.actions import Action, Manual, Reinstall, Remove
from abiscan.remedy.package import Package
from abiscan.wording import counted


@dataclass(frozen=True)
class SharedFiles(Cause):
    winner: Package
    loser: Package
    file: Copy
    count: int
    winner_is_required: bool

    def words(self) -> Words:
        return Words(
            f"{self.winner} overwrote {counted(self.count, 'native file')} of {self.loser}",
            f"both install those paths. The other modules of {self.loser} are still there, and now meet files of "
            "another build",
            [Evidence("picked", self.file.short, f"as {self.winner} wrote it"), *self.file.history],
        )

    def actions(self) -> Sequence[Action]:
        winner, loser = self.winner, self.loser
        if winner.name == loser.name:
            return [Manual(f"uninstall {winner.name} until none is left, delete its folder, and install it once")]
        keep_winner = Remove((loser,), then=Reinstall((winner,)))
        keep_loser = Remove((winner,), then=Reinstall((loser,)))
        return [keep_winner, keep_loser] if self.winner_is_required else [keep_loser, keep_winner]


def shared_files(owners: Sequence[Distribution], paths: Sequence[str], lookup: Lookup) -> Diagnosis | None:
    """Suspect an overlap only if the loser keeps modules that use the winner's files.

    Two flavours of one project, such as OpenCV's, replace each other's modules whole, and work.
    """
    present = [path for path in paths if lookup.root.is_file(path)]
    try:
        smallest = min(present, key=lambda path: lookup.root.stat(path).size, default=None)
        writers = writers_of(smallest, list(owners), lookup) if smallest else []
    except OSError:
        return None  # an unreadable file has a finding of its own
    losers = [each for each in owners if each not in writers]
    if not smallest or not writers or not losers:
        return None
    winner, loser = writers[0], losers[0]
    left = [
        each
        for each in lookup.scan.reported
        if each.module and each.loads and each.path in loser.shared_objects and each.path not in winner.shared_objects
        if _meets(each, set(present), lookup)
    ]
    if not left:
        return None
    cause = SharedFiles(
        lookup.package(winner),
        lookup.package(loser),
        lookup.copy(smallest),
        len(present),
        winner_is_required=any(winner.name in each.required_names for each in lookup.catalogue.all),
    )
    symptom = Symptom(
        "shared-files",
        "warning",
        f"`import {left[0].module}` may fail or crash",
        distributions=sorted({winner.name, loser.name}),
        files=[each.path for each in left],
        modules=[each.module for each in left if each.module],
    )
    return Diagnosis.of(symptom, cause)


def _meets(module: Outcome, overwritten: set[str], lookup: Lookup) -> bool:
    """Whether a module loads an overwritten library, or lies in one package with an overwritten module."""
    siblings = (lookup.scan.outcomes.get(path) for path in overwritten)
    if any(each and each.module and each.package == module.package for each in siblings):
        return True
    return any(lookup.catalogue.tidy(each.path) in overwritten for each in (module.load.scope if module.load else ()))
