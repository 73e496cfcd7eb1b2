"""Files and folders on sys.path that the user may not read."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.findings import Diagnosis
from abiscan.diagnosis.lookup import Copy, Lookup
from abiscan.diagnosis.symptoms import Symptom
from abiscan.remedy.actions import Action, Manual
from abiscan.wording import listed

_MOST_IN_A_COMMAND = 6


@dataclass(frozen=True)
class NotPermitted(Cause):
    first: Copy
    reason: str
    names: tuple[str, ...]
    to_open: tuple[str, ...]  # the paths, or the sys.path entries that hold many of them
    in_image: bool

    def words(self) -> Words:
        user = "the image's user" if self.in_image else "this user"
        return Words(
            f"{user} may not read {listed(self.names, 1)}",
            f"{self.first.short}: {self.reason}. Python cannot import what it cannot read; "
            "an install by another user under a strict umask does this",
            self.first.history,
        )

    def actions(self) -> Sequence[Action]:
        how = "as root, before the USER line" if self.in_image else "as the owner or as root"
        return [Manual(f"let everyone read them, {how}", ("chmod", "-R", "a+rX", *self.to_open))]


def unreadable(lookup: Lookup) -> Diagnosis:
    closed = lookup.installation.unreadable
    paths = list(dict.fromkeys(each.path for each in closed))
    names = tuple(map(lookup.short, paths))
    to_open = paths
    if len(paths) > _MOST_IN_A_COMMAND:
        to_open = [path.removesuffix(f"/{name}") for path, name in zip(paths, names, strict=True)]
    cause = NotPermitted(
        lookup.copy(paths[0]),
        closed[0].reason,
        names,
        tuple(dict.fromkeys(to_open)),
        in_image=lookup.installation.system.is_container,
    )
    # An owner without metadata is only a guess from the folder's name.
    owners = sorted({owner.name for owner in map(lookup.owner, paths) if owner and owner.info})
    return Diagnosis.of(Symptom("unreadable", "error", "imports will fail", owners, files=paths), cause)
