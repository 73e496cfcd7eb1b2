"""Pairs of packages that work only when imported in one order."""

from collections.abc import Iterator, Sequence

from abiscan.data.packages import MAIN_FEATURES
from abiscan.diagnosis.draft import Diagnosis, Draft
from abiscan.diagnosis.scene import Scene
from abiscan.diagnosis.wording import basename
from abiscan.environment.distribution import Distribution
from abiscan.imports.entry import Entry
from abiscan.loader.binding import show
from abiscan.model import Evidence, Fix

_MOST_RIVALS = 8


def import_order(scene: Scene) -> Iterator[Draft]:
    """One warning for each distribution that another can break."""
    selected, reported = set(scene.survey.entries), set[Distribution]()
    for soname, victims, rivals in sorted(scene.survey.world.contests, key=lambda contest: -len(contest.victims)):
        for victim in _one_per_distribution(victims):
            if victim in selected and victim.distribution not in reported:
                others = [
                    each for each in _one_per_distribution(rivals) if each.distribution is not victim.distribution
                ]
                drafts = (_try_order(scene, soname, victim, rival) for rival in others[:_MOST_RIVALS])
                if draft := next(filter(None, drafts), None):
                    reported.add(victim.distribution)
                    yield draft


def _one_per_distribution(entries: Sequence[Entry]) -> list[Entry]:
    """The working module of each that a user is most likely to import."""
    chosen: dict[Distribution, Entry] = {}
    modules = [entry for entry in entries if entry.module and entry.loads and entry.load]
    for entry in sorted(
        modules, key=lambda e: (not e.opened, not MAIN_FEATURES.search(e.path), len(e.load.scope if e.load else ()))
    ):
        chosen.setdefault(entry.distribution, entry)
    return list(chosen.values())


def _try_order(scene: Scene, soname: str, victim: Entry, rival: Entry) -> Draft | None:
    faults = scene.survey.import_after(rival.module or "", victim)
    copies = [
        next((x for x in entry.load.scope if x.name == soname), None) if entry.load else None
        for entry in (rival, victim)
    ]
    if not faults or copies[0] is None or copies[1] is None:
        return None
    first = rival.unit if scene.survey.import_after(rival.unit, victim) else rival.module
    second = victim.unit if victim.opened else victim.module
    if scene.survey.import_after(victim.module or "", rival):
        fixes = [
            Fix(f"neither order works: use them in separate processes, or install releases that share one {soname}")
        ]
    else:
        fixes = [Fix(f"import {second} before {first}")]
    versions = list(dict.fromkeys(fault.version for fault in faults if fault.version))
    evidence = [Evidence("needs", f"{versions[0]} of {faults[0].name}")] if versions else []
    evidence += [scene.picked(copies[0]), Evidence("good", scene.short(copies[1].path), scene.describe(copies[1].path))]
    diagnosis = Diagnosis(
        f"{rival.distribution} loads another {basename(soname)}",
        "a process keeps the first copy that it loads, and that one lacks what the second import needs",
        fixes,
        evidence,
        [soname],
    )
    return Draft(
        "import-order",
        "warning",
        f"`import {second}` will fail after `import {first}`",
        diagnosis,
        [victim.distribution.name],
        [victim.path],
        [victim.module or ""],
        faults[0].message,
        [(show(name), version) for fault in faults for name, version in fault.symbols],
        versions,
    )
