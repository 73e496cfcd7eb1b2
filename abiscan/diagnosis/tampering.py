"""A file that is no longer the one that its distribution installed."""

from abiscan.diagnosis.draft import Diagnosis
from abiscan.diagnosis.scene import Scene
from abiscan.environment.distribution import Distribution
from abiscan.loader.objects import Loaded
from abiscan.model import Evidence, Fix
from abiscan.wording import basename, listed

_PIECE = 4 << 20


def _sha256(scene: Scene, path: str) -> str:
    import hashlib  # it loads OpenSSL, which may be the broken thing

    blob, digest = scene.root.open(path), hashlib.sha256()
    for start in range(0, blob.size, _PIECE):
        digest.update(blob.read(start, _PIECE))
    return digest.hexdigest()


def _writers(scene: Scene, path: str, claimants: list[Distribution]) -> list[Distribution]:
    """Those whose record matches the file. Hashing is slow, so sizes decide where they can."""
    size = scene.root.stat(path).size
    matching = [each for each in claimants if each.recorded(path).size in (size, None)]
    if len(matching) > 1:
        digest = _sha256(scene, path)
        matching = [each for each in matching if each.recorded(path).sha256 == digest]
    return matching


def overwritten(scene: Scene, suspects: list[Loaded], user: Distribution) -> Diagnosis | None:
    """Two packages own one path, and the wrong one wrote it last."""
    for loaded in suspects:
        path = scene.catalogue.tidy(loaded.path)
        claimants = scene.catalogue.claims.get(path, [])
        if len(claimants) > 1:
            writers = _writers(scene, path, claimants)
            losers = [each for each in claimants if each not in writers]
            wanted = scene.catalogue.dependencies(user) | {user}
            if writers and losers and (not wanted.intersection(writers) or wanted.intersection(losers)):
                unwanted = [
                    each for each in writers if not any(each.name in o.required_names for o in scene.catalogue.all)
                ]
                fixes = scene.installer.reinstall(losers, remove=unwanted)
                return _diagnosis(scene, path, listed(writers), listed(losers), fixes)
    return None


def clobbered(scene: Scene, suspects: list[Loaded]) -> Diagnosis | None:
    """The same among conda packages, where the shared path is usually a link."""
    for loaded in suspects:
        owners = scene.conda_owners(loaded.path)
        writers = scene.conda_owners(scene.root.realpath(loaded.path))
        losers = [each for each in owners if each not in writers]
        if len(owners) > 1 and writers and losers:
            fix = scene.installer.conda_fix(
                f"reinstall {losers[0].name}", f"{losers[0].name}={losers[0].version}", force=True
            )
            return _diagnosis(scene, loaded.path, listed(writers), listed(losers), [fix])
    return None


def _diagnosis(scene: Scene, path: str, writer: str, loser: str, fixes: list[Fix]) -> Diagnosis:
    return Diagnosis(
        f"{writer} overwrote the {basename(path)} of {loser}",
        "both install that path, and the last one to be installed wins",
        fixes,
        [Evidence("picked", scene.short(path), f"as {writer} wrote it"), *scene.history(path)],
        [basename(path)],
    )
