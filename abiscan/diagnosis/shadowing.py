"""A bad copy of a library that wins over a good one. Each claim is confirmed by simulating the load without it."""

from abiscan.diagnosis.draft import Diagnosis
from abiscan.diagnosis.scene import Scene, rule_of
from abiscan.loader.linker import Linker
from abiscan.loader.objects import Load, Loaded
from abiscan.model import Evidence, Fix
from abiscan.python.results import Outcome
from abiscan.wording import basename

_MOST_COPIES = 6


def retry(entry: Outcome, linker: Linker, first: str | None = None) -> Load | None:
    """The entry's load under other settings, if it then succeeds."""
    if entry.observation.process is None or entry.load is None:
        return None
    path = entry.load.scope[0].path if entry.load.scope else entry.faults[0].name
    load = entry.observation.process.replay(linker, first).attempt(path)
    return None if load.faults else load


def by_variable(scene: Scene, entry: Outcome) -> Diagnosis | None:
    """An entry of LD_PRELOAD or LD_LIBRARY_PATH that the load is better off without."""
    if entry.observation.process is None or entry.load is None:
        return None
    fault = entry.faults[0]
    involved = [each for each in (fault.provider, fault.user) if each] + entry.load.scope[::-1]
    suspects = [(each.place, each.path, each.name) for each in involved]
    suspects += [(attempt.place, attempt.path, fault.name) for attempt in fault.attempts[-1:] if fault.path]
    tried = set()
    for place, path, name in suspects:
        if place.rule not in ("LD_LIBRARY_PATH", "LD_PRELOAD") or place in tried:
            continue
        tried.add(place)
        kept = scene.shell.without(place.rule, place.entry)
        if load := retry(entry, scene.linker.with_variable(place.rule, ":".join(kept))):
            soname = basename(name)
            good = next((each for each in load.scope if soname in (each.name, each.library.elf.soname)), None)
            evidence = [Evidence("picked", scene.catalogue.tidy(path), f"by {place.rule}")]
            if good:
                evidence.append(Evidence("good", scene.short(good.path), scene.describe(good.path)))
            what = place.entry or "for the working directory (an empty one)"
            return Diagnosis(
                f"{place.rule} brings in the wrong {soname}",
                f"the entry {what} wins over the right copy; without it the load succeeds",
                [
                    Fix(
                        f"take that entry out of {place.rule}, here and where it is set",
                        scene.shell.set(place.rule, kept),
                    )
                ],
                evidence + scene.history(path),
                [soname],
            )
    return None


def better_copy(scene: Scene, entry: Outcome, suspects: list[Loaded]) -> tuple[Loaded, str] | None:
    """The loaded copy that is at fault, and one on disk with which the load succeeds."""
    fault, binder = entry.faults[0], scene.linker.binder
    for loaded in suspects:
        for path in list(scene.copies(basename(loaded.name)))[:_MOST_COPIES]:
            library = scene.linker.shelf.get(path)
            if library is loaded.library or isinstance(library, tuple):
                continue
            promising = not fault.symbols or binder.supplied(library, fault.symbols[:1])
            if promising and retry(entry, scene.linker, path):
                return loaded, path
    return None


def by_search_order(scene: Scene, loaded: Loaded, good: str) -> Diagnosis:
    name = basename(loaded.name)
    preload = scene.shell.set(
        "LD_PRELOAD", [scene.catalogue.tidy(good), *scene.shell.entries("LD_PRELOAD")], keep=False
    )
    return Diagnosis(
        f"the wrong copy of {name} is loaded",
        f"the copy found {rule_of(loaded)} wins; with the other one the load succeeds",
        [
            Fix("load the good copy first", preload),
            Fix(f"upgrade or remove {scene.describe(loaded.path) or scene.short(loaded.path)}"),
        ],
        [scene.picked(loaded), Evidence("good", scene.short(good), scene.describe(good)), *scene.history(loaded.path)],
        [name],
    )
