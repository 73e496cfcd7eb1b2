"""Files and folders on sys.path that the user may not read."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.findings import Diagnosis
from abiscan.diagnosis.lookup import Copy, Lookup
from abiscan.diagnosis.symptoms import Symptom
from abiscan.environment.interpreter import ancestors
from abiscan.remedy.actions import Action, Manual
from abiscan.wording import listed

_MOST_IN_A_COMMAND = 6


@dataclass(frozen=True)
class NotPermitted(Cause):
    first: Copy
    reason: str
    names: tuple[str, ...]
    trees: tuple[str, ...]  # the environment's own, to be opened with all that they hold
    gates: tuple[str, ...]  # folders on the way there, such as a home, whose other contents are private
    in_image: bool

    def words(self) -> Words:
        user = "the image's user" if self.in_image else "this user"
        return Words(
            f"{user} may not read {listed(self.names, 1)}",
            f"Python cannot import what it cannot read ({self.reason}); "
            "an install by another user under a strict umask does this",
            self.first.history,
        )

    def actions(self) -> Sequence[Action]:
        how = "as root, before the USER line" if self.in_image else "as the owner or as root"
        if self.gates:
            return [
                Manual(f"let everyone pass through {listed(self.gates)}, {how}", ("chmod", "a+x", *self.gates)),
                Manual(f"install the environment outside {listed(self.gates)}"),
            ]
        return [Manual(f"make that readable, {how}", ("chmod", "-R", "a+rX", *self.trees))]


def unreadable(lookup: Lookup) -> Diagnosis:
    """Explain all that cannot be read as one error."""
    installation = lookup.installation
    paths = list(dict.fromkeys(each.path for each in installation.unreadable))
    closed = list(dict.fromkeys(_first_closed(path, lookup) for path in paths))
    own = [*installation.path.entries, *([installation.interpreter.prefix] if installation.interpreter.venv else [])]
    trees = [path for path in closed if any(folder in own for folder in ancestors(path))]
    gates = [path for path in closed if path not in trees]
    if len(trees) > _MOST_IN_A_COMMAND:
        trees = [
            next((folder for folder in ancestors(path) if folder in installation.path.sites), path) for path in trees
        ]
    cause = NotPermitted(
        lookup.copy(paths[0]),
        installation.unreadable[0].reason,
        tuple(map(lookup.short, closed)),
        tuple(dict.fromkeys(trees)),
        tuple(gates),
        in_image=installation.system.is_container,
    )
    # An owner without metadata is only a guess from the folder's name.
    owners = sorted({owner.name for owner in map(lookup.owner, paths) if owner and owner.info})
    return Diagnosis.of(Symptom("unreadable", "error", "imports will fail", owners, files=paths), cause)


def _first_closed(path: str, lookup: Lookup) -> str:
    """Return the path, or the folder above it that hides it: nothing below a closed folder can even be seen."""
    return next((each for each in ancestors(path) if lookup.root.kind(each)), path)
