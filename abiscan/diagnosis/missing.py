"""Why a library is on none of the search paths, and where to get it."""

import posixpath
from collections.abc import Callable

from abiscan.data.suppliers import cuda_release, stem, supplier
from abiscan.diagnosis import shadowing
from abiscan.diagnosis.draft import Diagnosis
from abiscan.diagnosis.mismatch import conda_dependency, declared, move_package
from abiscan.diagnosis.problems import Problem
from abiscan.diagnosis.scene import Scene
from abiscan.diagnosis.supply import how_to_get
from abiscan.diagnosis.torch_addon import built_for_another_torch
from abiscan.environment.distribution import normalise
from abiscan.loader.library import Effect
from abiscan.loader.objects import Fault
from abiscan.model import Evidence, Fix
from abiscan.python.platforms import built_for
from abiscan.wording import basename, listed, subject


def missing_library(scene: Scene, problem: Problem) -> Diagnosis:
    by_name: dict[str, Fault] = {}
    for fault in problem.faults:
        by_name.setdefault(fault.name, fault)
    names, faults = list(by_name), list(by_name.values())
    explanations: tuple[Callable[[Scene, Problem, list[Fault]], Diagnosis | None], ...] = (
        _unreadable, _deleted, _other_machine, _torch, _required, _other_generation, _dangling, _off_the_path,
    )  # fmt: skip
    found = next(filter(None, (explain(scene, problem, faults) for explain in explanations)), None) or _absent(
        scene, problem, names
    )
    user = faults[0].user
    asker = f"for {basename(user.path)}" if user and user.path != problem.entries[0].path else ""
    found.evidence.insert(0, Evidence("needs", listed(map(basename, names), 4), asker))
    found.libraries[:0] = names
    return found


def _torch(scene: Scene, problem: Problem, faults: list[Fault]) -> Diagnosis | None:
    return built_for_another_torch(scene, problem)


def _unreadable(scene: Scene, problem: Problem, faults: list[Fault]) -> Diagnosis | None:
    attempt = next((each for each in faults[0].attempts if each.refusal.effect is Effect.UNREADABLE), None)
    if attempt is None:
        return None
    fixes = [Fix("let this user read it, and search the folders above it")]
    return Diagnosis(f"{basename(attempt.path)} cannot be read", f"{attempt.path}: {attempt.refusal.reason}", fixes)


def _deleted(scene: Scene, problem: Problem, faults: list[Fault]) -> Diagnosis | None:
    names = {basename(fault.name) for fault in faults}
    gone = {path: owner for path, owner in scene.scan.deleted.items() if basename(path) in names}
    if not gone:
        return None
    path, owners = next(iter(gone)), list(dict.fromkeys(gone.values()))
    return Diagnosis(
        f"{subject(map(basename, gone), 'was', 'were', 1)} deleted from {listed(owners)}",
        f"{owners[0].name} still counts as installed, and its record lists {scene.short(path)}",
        scene.installer.reinstall(owners),
        scene.history(path),
    )


def _other_machine(scene: Scene, problem: Problem, faults: list[Fault]) -> Diagnosis | None:
    skipped = [each for each in faults[0].attempts if each.refusal.effect is Effect.SKIPPED]
    if not skipped:
        return None
    path, owner = skipped[0].path, scene.owner(skipped[0].path)
    machine = built_for(scene.runtime, path).machine
    return Diagnosis(
        f"the only {basename(path)} is for {machine}",
        f"the loader passes over a file for another processor, and this is {scene.runtime.platform.machine}",
        scene.installer.reinstall([owner]) if owner else how_to_get(scene.shell, [faults[0].name]),
        [Evidence("has", scene.short(path), str(machine)), *scene.history(path)],
    )


def _required(scene: Scene, problem: Problem, faults: list[Fault]) -> Diagnosis | None:
    """The wheels that supply it are required, and not installed."""
    user = problem.entries[0].distribution
    if problem.severity == "note" or user.required_names <= scene.catalogue.by_name.keys():
        return None
    from abiscan.diagnosis.requirements import as_argument

    absent = [each for each in scene.requirements.unmet(user) if normalise(each.name) not in scene.catalogue.by_name]
    words = {stem(fault.name).removeprefix("lib").lower() for fault in faults}
    wheels = {found.wheel.partition("==")[0] for fault in faults if (found := supplier(fault.name))}
    suppliers = [
        each
        for each in absent
        if normalise(each.name) in wheels or any(len(w) > 2 and w in normalise(each.name) for w in words)
    ]
    if not suppliers:
        return None
    family = normalise(suppliers[0].name).partition("-")[0]
    needed = [each for each in absent if each in suppliers or normalise(each.name).startswith(family)]
    return Diagnosis(
        f"{user} was installed without the wheels that hold its libraries",
        f"{subject((normalise(each.name) for each in suppliers), 'is', 'are', 2)} required, and not installed",
        [scene.installer.install(f"install what {user.name} requires", user, list(map(as_argument, needed)))],
    )


def _other_generation(scene: Scene, problem: Problem, faults: list[Fault]) -> Diagnosis | None:
    user = problem.entries[0].distribution
    for fault in faults:
        if (other := scene.other_generation(fault.name)) is None or any(scene.copies(fault.name)):
            continue
        path, soname = other
        owner, fixes = scene.owner(path), list[Fix | None]()
        if (
            owner
            and owner is not user
            and owner not in scene.catalogue.dependencies(user)
            and cuda_release(soname) is None
        ):
            continue  # some other package's private copy
        cause = f"it was built for {fault.name}, and another generation of a library cannot stand in"
        if owner and (unmet := declared(scene, user, owner)):
            cause, fixes = unmet[0], [*unmet[1]]
        elif fault.user and (fix := conda_dependency(scene, fault.user.path, path)):
            fixes = [fix]
        elif owner is None and cuda_release(soname) is not None:
            continue  # a toolkit of another release is no nearer than none
        else:
            if owner and cuda_release(soname) is None:
                fixes = [move_package(scene, user, owner)]
            elif scene.installer.from_index(user) and cuda_release(soname) is not None:
                fixes = [Fix(f"install a build of {user.name} for the CUDA libraries that are here")]
            fixes += how_to_get(
                scene.shell,
                [each.name for each in faults if cuda_release(each.name) is not None],
                scene.installer,
                user,
            )
            if user is not scene.catalogue.python:
                fixes.append(scene.installer.rebuild(user, soname))
        return Diagnosis(
            f"{subject(problem.distributions, 'needs', 'need')} {fault.name}, and {soname} is installed",
            cause,
            [*filter(None, fixes)] or [Fix(f"install {fault.name} beside it")],
            [Evidence("has", soname, scene.describe(path) or scene.short(path))],
        )
    return None


def _dangling(scene: Scene, problem: Problem, faults: list[Fault]) -> Diagnosis | None:
    """A link to nothing, or a file that a later layer of an image deleted."""
    root = scene.root
    for fault in faults:
        for attempt in fault.attempts:
            link, real = root.readlink(attempt.path), root.realpath(attempt.path)
            deleted = [each for each in scene.history(real) if " deleted " in each.text]
            if link is None and not deleted:
                continue
            gone = (
                scene.catalogue.conda.absent_dependencies(scene.conda_owners(attempt.path))
                if scene.catalogue.conda
                else []
            )
            names = listed(spec.split(" ")[0] for spec in gone)
            fixes = [scene.installer.conda_fix(f"install {names} again", *gone)] if gone else []
            off_path = _off_the_path(scene, problem, faults)
            fixes += off_path.fixes if off_path else []
            fixes += how_to_get(
                scene.shell, [fault.name], scene.installer, problem.entries[0].distribution, reinstall=True
            )[: not gone]
            if link is None:
                return Diagnosis(
                    f"{fault.name} was deleted from the image", f"a later layer removes {real}", fixes, deleted
                )
            cause = f"its target belonged to {names}, which was removed" if gone else f"{real} does not exist"
            evidence = [Evidence("has", f"{scene.short(attempt.path)} -> {link}", "dangling"), *deleted]
            return Diagnosis(f"{fault.name} is a link to nothing", cause, fixes, evidence)
    return None


def _off_the_path(scene: Scene, problem: Problem, faults: list[Fault]) -> Diagnosis | None:
    copies = [next(scene.copies(fault.name), None) for fault in faults]
    paths = [scene.catalogue.tidy(path) for path in copies if path]
    if not paths or not copies[0]:
        return None
    entries = [*dict.fromkeys(map(posixpath.dirname, paths)), *scene.shell.entries("LD_LIBRARY_PATH")]
    if not shadowing.retry(problem.entries[0], scene.linker.with_variable("LD_LIBRARY_PATH", ":".join(entries))):
        return None
    keep = problem.severity == "error"
    fixes = [Fix("add its folder to the search path", scene.shell.set("LD_LIBRARY_PATH", entries, keep))]
    if paths[0].startswith("/usr/local/lib/lib") and not scene.linker.libc.musl:
        fixes.insert(
            0, Fix("refresh the loader's cache", scene.shell.run("sudo " * (not scene.shell.dockerfile) + "ldconfig"))
        )
    loaders = scene.scan.preloaders.get(faults[0].name, ())
    if loaders and problem.entries[0].package not in loaders:
        fixes.append(Fix(f"import {min(loaders, key=len)} first, which loads it"))
    return Diagnosis(
        f"{faults[0].name} is installed where the loader does not look",
        "no RPATH, RUNPATH, LD_LIBRARY_PATH entry or ld.so.cache entry leads there, and nothing has loaded it first",
        fixes,
        [Evidence("has", scene.short(paths[0]), scene.describe(paths[0]))],
    )


def _absent(scene: Scene, problem: Problem, names: list[str]) -> Diagnosis:
    entry = problem.entries[0]
    user, where = entry.distribution, "the image" if scene.runtime.installation.system.image else "this system"
    names = [name for name in names if name not in scene.inventory.by_name] or names  # its own lack only the others
    fixes = how_to_get(scene.shell, names, scene.installer, user)
    if any(stem(name) != basename(name).partition(".so")[0] or name.startswith(f"{user.site}/") for name in names):
        cause = f"that is a private library of {user}, which should have come with it"
        fixes = scene.installer.reinstall([user], fresh=True)
    else:
        cause = f"{user} expects {where} to supply {'it' if len(names) == 1 else 'them'}"
    return Diagnosis(f"{subject(map(basename, names), 'is', 'are', 2)} not installed", cause, fixes)
