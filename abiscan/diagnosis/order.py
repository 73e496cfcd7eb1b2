"""Pairs of packages that work only when imported in one order."""

from collections.abc import Iterator

from abiscan.diagnosis.draft import Diagnosis, Draft
from abiscan.diagnosis.scene import Scene
from abiscan.loader.binding import show
from abiscan.model import Evidence, Fix
from abiscan.scanner.result import OrderConflict
from abiscan.wording import basename


def import_order(scene: Scene) -> Iterator[Draft]:
    return (_draft(scene, conflict) for conflict in scene.scan.conflicts)


def _draft(scene: Scene, conflict: OrderConflict) -> Draft:
    soname, first, second, faults = conflict.soname, conflict.first, conflict.second, conflict.faults
    victim, rival, copies = conflict.victim, conflict.rival, (conflict.picked, conflict.good)
    if conflict.other_order_works:
        fixes = [Fix(f"import {second} before {first}")]
    else:
        fixes = [
            Fix(f"neither order works: use them in separate processes, or install releases that share one {soname}")
        ]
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
