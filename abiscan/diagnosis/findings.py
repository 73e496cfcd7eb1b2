"""From a survey to findings: each problem gets its diagnosis and its headline."""

from collections.abc import Callable

from abiscan.data.packages import STANDARD_IMPORTS
from abiscan.diagnosis import files
from abiscan.diagnosis.draft import Diagnosis, Draft
from abiscan.diagnosis.missing import missing_library
from abiscan.diagnosis.numpy_build import numpy_abi
from abiscan.diagnosis.problems import Problem
from abiscan.diagnosis.scene import Scene
from abiscan.diagnosis.signature import find_twin
from abiscan.diagnosis.symbols import missing_version, undefined_symbol
from abiscan.loader.binding import show
from abiscan.python.results import Outcome
from abiscan.wording import basename

_DIAGNOSES: dict[str, Callable[[Scene, Problem], Diagnosis]] = {
    "missing-version": missing_version,
    "missing-library": missing_library,
    "missing-file": files.missing_file,
    "wrong-platform": files.wrong_platform,
    "damaged-file": files.damaged_file,
    "numpy-abi": numpy_abi,
    "executable-stack": files.executable_stack,
    "static-tls": files.static_tls,
    "no-init-function": files.no_init_function,
    "unsupported-cpu": files.unsupported_cpu,
}
_PUBLIC_NAMES = {"_hashlib": "hashlib"} | {
    native: name for name, native in STANDARD_IMPORTS.items() if native[0] == "_"
}


def diagnose(scene: Scene, problem: Problem) -> Draft:
    faults, first = problem.faults, problem.entries[0]
    symbols = list(dict.fromkeys((show(name), version) for fault in faults for name, version in fault.symbols))
    twin = None
    if problem.code == "undefined-symbol":
        scope = [each for each in first.load.scope if each is not faults[0].user] if first.load else []
        twin = find_twin([show(name) for name, _ in faults[0].symbols], scope)
        diagnosis = undefined_symbol(scene, problem, twin)
    else:
        diagnosis = _DIAGNOSES[problem.code](scene, problem)
    where = twin and ", ".join(filter(None, [basename(twin.library.path), scene.describe(twin.library.path)]))
    return Draft(
        problem.code,
        problem.severity,
        _outcome(problem),
        diagnosis,
        sorted(each.name for each in problem.distributions),
        list(dict.fromkeys(entry.path for entry in problem.entries)),
        [entry.module for entry in problem.entries if entry.module],
        (first.faults or faults)[0].message or None,
        symbols,
        list(dict.fromkeys(fault.version for fault in faults if fault.version)),
        (twin.needed, twin.offered, where or "") if twin else None,
    )


def _outcome(problem: Problem) -> str:
    first, others = problem.entries[0], len(problem.distributions) - 1
    more = f" and {others} more" if others else ""
    if not first.faults:
        verb = "partly fail" if problem.severity == "error" else "can misbehave"
        return f"`import {first.package}`{more} will work and then {verb}"
    if first.breaks or (first.module and not first.opened) or first.module == first.package:
        return f"`import {_import_name(first)}`{more} will fail"
    if first.opened:
        return f"`import {first.package}`{more} will not get its native code"
    return f"{basename(first.path)}{more} will not load"


def _import_name(entry: Outcome) -> str:
    name = entry.breaks or entry.module or ""
    if entry.package and name == f"{entry.package}.{entry.package}" and not entry.is_stand_in:
        return entry.package  # a package that loads its namesake under its own name, as cv2 does
    return _PUBLIC_NAMES.get(name, name) if entry.distribution.name == "python" else name
