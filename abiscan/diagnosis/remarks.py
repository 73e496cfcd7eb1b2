"""Findings about files that do load: what they depend on, and what could not be decided."""

from collections.abc import Callable, Iterator

from abiscan.diagnosis.draft import Diagnosis, Draft
from abiscan.diagnosis.scene import Scene
from abiscan.environment.distribution import Distribution
from abiscan.model import Fix, Severity
from abiscan.python.results import Outcome
from abiscan.wording import listed


def _driver(entry: Outcome) -> Diagnosis | None:
    if not entry.absent_drivers:
        return None
    cause = f"the driver's {listed(entry.absent_drivers)} is not here, and was counted as present"
    return Diagnosis("it needs the GPU driver at run time", cause, [], libraries=list(entry.absent_drivers))


def _framework(entry: Outcome) -> Diagnosis | None:
    if entry.framework is None:
        return None
    fixes = [Fix(f"import {entry.framework} first")]
    return Diagnosis(
        f"it needs `import {entry.framework}` first", f"it has no search path to {entry.framework}'s libraries", fixes
    )


def _undecided(entry: Outcome) -> Diagnosis | None:
    if not (entry.gap and entry.module) or entry.warning:
        return None
    return Diagnosis("whether it loads cannot be told without running it", entry.gap.reason, [])


_KINDS: dict[str, Callable[[Outcome], Diagnosis | None]] = {
    "needs-driver": _driver,
    "needs-import": _framework,
    "undecided": _undecided,
}


def notes(scene: Scene) -> Iterator[Draft]:
    groups: dict[tuple[str, Distribution], tuple[Diagnosis, list[Outcome]]] = {}
    for entry in scene.scan.reported:
        for code, describe in _KINDS.items() if not entry.faults else ():
            if diagnosis := describe(entry):
                groups.setdefault((code, entry.distribution), (diagnosis, []))[1].append(entry)
    for (code, distribution), (diagnosis, entries) in groups.items():
        subject = listed((entry.module or entry.stem for entry in entries), 1)
        modules = [entry.module for entry in entries if entry.module]
        yield Draft(
            code,
            "note",
            f"{subject} of {distribution}",
            diagnosis,
            [distribution.name],
            [e.path for e in entries],
            modules,
        )


def cuda_stub(scene: Scene) -> Iterator[Draft]:
    """The driver is opened by name at run time, so look at what any process, or any module's own paths, would get."""
    loads = [
        scene.runtime.process.attempt("libcuda.so.1"),
        *(entry.load for entry in scene.scan.reported if "libcuda.so.1" in entry.observation.brings and entry.load),
    ]
    found = {loaded.path: loaded for load in loads if (loaded := load.names.get("libcuda.so.1"))}
    for loaded in found.values():
        real, place = scene.root.realpath(loaded.path), loaded.place
        severity: Severity = "warning" if "/stubs/" in real else "note"
        if severity == "note" and not ("/compat/" in real and place.rule == "LD_LIBRARY_PATH"):
            continue
        fix = Fix(f"remove {loaded.path}, which only the build needed")
        if place.rule == "LD_LIBRARY_PATH":
            kept = scene.shell.without(place.rule, place.entry)
            fix = Fix(
                f"take {place.entry} out of {place.rule}", scene.shell.set(place.rule, kept, severity == "warning")
            )
        if severity == "warning":
            outcome, summary, cause = (
                "CUDA calls will fail",
                "a stub stands ahead of the driver",
                "it loads, and returns error 34",
            )
        else:
            outcome, summary = "CUDA may fail", "the compatibility libcuda is forced"
            cause = "on LD_LIBRARY_PATH it is used whether or not it suits the host's driver"
        diagnosis = Diagnosis(
            summary, cause, [fix], [scene.picked(loaded), *scene.history(loaded.path)], ["libcuda.so.1"]
        )
        yield Draft("cuda-stub", severity, outcome, diagnosis, files=[loaded.path])
        return
