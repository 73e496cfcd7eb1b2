"""One environment's part of a report."""

from abiscan.diagnosis.draft import Diagnosis, Draft, finish
from abiscan.diagnosis.order import import_order
from abiscan.diagnosis.problems import find_problems
from abiscan.diagnosis.remarks import cuda_stub, notes
from abiscan.diagnosis.scene import Scene
from abiscan.environment.installation import Installation, Selection
from abiscan.environment.interpreter import BrokenInterpreter
from abiscan.errors import ScanError
from abiscan.loader.process import Process
from abiscan.model import SEVERITIES, Environment, Fix, Module, Report, Skipped
from abiscan.python.runtime import Runtime
from abiscan.scanner.run import scan_environment


def examine(selection: Selection, number: int) -> Report:
    """`number` is the environment's place in the whole report."""
    try:
        runtime = Runtime(Installation(selection))
    except BrokenInterpreter as broken:
        environment = Environment(
            broken.python, "unknown", "unknown", "unknown", (), broken.python, 0, selection.system.image
        )
        return Report((environment,), findings=tuple(finish([_cannot_start(broken.python, broken.reason)], number)))
    scene = Scene(scan_environment(runtime))
    drafts = _drafts(scene)
    return Report(
        (_environment(runtime, selection),), _modules(scene, number), tuple(finish(drafts, number)), _skipped(runtime)
    )


def _drafts(scene: Scene) -> list[Draft]:
    if faults := scene.runtime.process.startup.faults:
        return [
            _cannot_start(scene.runtime.installation.interpreter.path, faults[0].message, _variable_at_fault(scene))
        ]
    drafts = []
    if problems := find_problems(scene):
        from abiscan.diagnosis.findings import diagnose  # a healthy scan has no use for it

        # Errors come first, since their advice settles what the rest must agree with.
        drafts = [diagnose(scene, each) for each in sorted(problems, key=lambda each: SEVERITIES.index(each.severity))]
    return [*drafts, *import_order(scene), *cuda_stub(scene), *notes(scene)]


def _variable_at_fault(scene: Scene) -> Fix | None:
    for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
        for entry in scene.shell.entries(name):
            kept = scene.shell.without(name, entry)
            if not Process(scene.linker.with_variable(name, ":".join(kept))).startup.faults:
                return Fix(f"take {entry} out of {name}", scene.shell.set(name, kept))
    return None


def _cannot_start(python: str, reason: str, fix: Fix | None = None) -> Draft:
    fixes = [fix or Fix("install that Python and its libraries again, or create the environment anew")]
    diagnosis = Diagnosis("nothing can be imported", reason, fixes)
    return Draft(
        "broken-interpreter", "error", f"{python} will not start", diagnosis, ["python"], [python], message=reason
    )


def _environment(runtime: Runtime, selection: Selection) -> Environment:
    installation, interpreter = runtime.installation, runtime.installation.interpreter
    catalogue = installation.catalogue
    count = len(catalogue.by_name)
    if selection.only:
        owners = {
            catalogue.owner(file.path) for file in installation.inventory.files if installation.selected(file.path)
        }
        count = len(owners.union(each for each in catalogue.all if installation.selected(each.info)))
    libc, machine, path = str(runtime.linker.libc), runtime.linker.layout.machine_name, tuple(installation.path.entries)
    return Environment(
        interpreter.path, interpreter.release, libc, machine, path, interpreter.prefix, count, selection.system.image
    )


def _modules(scene: Scene, number: int) -> tuple[Module, ...]:
    starts, selected = not scene.runtime.process.startup.faults, scene.runtime.installation.selected
    found = [
        Module(name, entry.path, entry.distribution.name, starts and entry.loads, number)
        for name, entry in scene.scan.modules.items()
    ]
    for name, file in scene.scan.shadowed:
        owner = scene.owner(file.path)
        found.append(Module(name, file.path, owner.name if owner else None, starts, number))
    return tuple(sorted((module for module in found if selected(module.path)), key=lambda module: module.name))


def _skipped(runtime: Runtime) -> tuple[Skipped, ...]:
    folders = runtime.installation.inventory.skipped
    if site := next((each for each in folders if each.path in runtime.installation.path.sites), None):
        raise ScanError(str(site))
    files = [Skipped(*each) for each in (runtime.linker.shelf.unreadable | runtime.root.unread).items()]
    return tuple(dict.fromkeys([*folders, *files, *runtime.skipped]))
