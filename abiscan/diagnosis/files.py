"""Files that are foreign, damaged or gone, and the rarer refusals of the loader."""

from abiscan.diagnosis import shadowing
from abiscan.diagnosis.draft import Diagnosis
from abiscan.diagnosis.problems import Problem, platform_differences
from abiscan.diagnosis.scene import Scene
from abiscan.diagnosis.shell import join
from abiscan.diagnosis.supply import how_to_get
from abiscan.elf.magic import LFS_POINTER, describe_non_elf
from abiscan.environment.distribution import Distribution
from abiscan.loader.objects import LoaderFault
from abiscan.model import Evidence, Fix
from abiscan.wording import basename, counted, listed, subject


def wrong_platform(scene: Scene, problem: Problem) -> Diagnosis:
    entry, users = problem.entries[0], problem.distributions
    built, here = (" and ".join(side) for side in zip(*platform_differences(scene, entry), strict=True))
    installation, fixes = scene.runtime.installation, scene.installer.reinstall(users)
    if entry.path.startswith(tuple(installation.stranded)):
        real = scene.root.realpath(installation.interpreter.path)
        cause = f"the venv was made with {built}, but its interpreter is now {real}, which sees none of its packages"
        fixes = [Fix(f"create the venv again with {here} and reinstall its packages, or put {built} back")]
    elif problem.severity == "note":
        cause, fixes = "files for other platforms are often shipped on purpose", []
    else:
        cause = "the files were installed for another system or interpreter, and copied here"
        if not entry.faults:
            cause = "it loads, but Python's C interface differs from release to release"
    evidence = [Evidence("wheel", "-".join(tag)) for tag in entry.distribution.tags[:1]] + scene.history(entry.path)
    return Diagnosis(f"{subject(users, 'is', 'are')} built for {built}, not {here}", cause, fixes, evidence)


def damaged_file(scene: Scene, problem: Problem) -> Diagnosis:
    entry, fault = problem.entries[0], problem.faults[0]
    if found := shadowing.by_variable(scene, entry):
        return found
    path, name = scene.catalogue.tidy(fault.path), basename(fault.path)
    owner = scene.owner(path)
    try:
        blob = scene.root.open(path)
        size, kind = blob.size, describe_non_elf(blob.read(0, 256))
    except OSError as error:
        size, kind = None, (error.strerror or "unreadable").lower().removeprefix("is ")
    recorded = owner.recorded(path).size if owner else None
    reason = fault.message.partition(": ")[2] or fault.message
    if kind:
        what, cause = (
            kind,
            "the real file was never fetched from Git LFS" if kind == LFS_POINTER else f"the loader says: {reason}",
        )
    elif fault.kind is LoaderFault.TRUNCATED:
        what, cause = "cut short", f"a copy or download did not finish, so {reason}"
    elif "align" in reason:
        what, cause = (
            "damaged",
            "its segments are misaligned, which strip does to libraries that auditwheel has patched",
        )
    else:
        what, cause = "not loadable", f"the loader says: {reason}"
    remark = (
        f"{size:,} bytes, and {recorded:,} were installed" if size is not None and recorded not in (None, size) else ""
    )
    names = [basename(each.path) for each in problem.faults]
    others = f"; so {'is' if len(set(names)) == 2 else 'are'} {listed([n for n in names if n != name], 2)}" * (
        len(set(names)) > 1
    )
    fixes = _replace(
        scene, list(dict.fromkeys(filter(None, (scene.owner(each.path) for each in problem.faults)))), path
    )
    if kind == LFS_POINTER:
        fixes.append(Fix("fetch the real files in the checkout", "git lfs pull"))
    evidence = [Evidence("file", scene.short(path), remark)] if remark or path != entry.path else []
    return Diagnosis(
        f"{name} is {what}",
        cause + others,
        fixes,
        evidence + scene.history(path),
        [*names, *filter(None, [fault.name if "/" not in fault.name else ""])],
    )


def _replace(scene: Scene, owners: list[Distribution], path: str) -> list[Fix]:
    if owners:
        return scene.installer.reinstall(owners, fresh=True)
    if packages := scene.conda_owners(path):
        return [scene.installer.conda_fix(f"reinstall {packages[0].name}", packages[0].name, force=True)]
    if scene.is_system(path):
        return how_to_get(scene.shell, [basename(path)], scene.installer, reinstall=True)
    return [Fix(f"replace or remove {path}")]


def missing_file(scene: Scene, problem: Problem) -> Diagnosis:
    entry = problem.entries[0]
    gone = [path for path, owner in scene.scan.deleted.items() if owner is entry.distribution] or [entry.path]
    return Diagnosis(
        f"{basename(entry.path)} was deleted from {entry.distribution}",
        f"the disk lacks {counted(len(gone), 'native file')} that its record lists, "
        "as when a package that shared them is uninstalled",
        scene.installer.reinstall(problem.distributions),
        scene.history(entry.path),
    )


def no_init_function(scene: Scene, problem: Problem) -> Diagnosis:
    entry, fault = problem.entries[0], problem.faults[0]
    exports = entry.load.scope[0].library.elf.symbols.exports(b"PyInit_") if entry.load else []
    others = [name.decode("utf-8", "replace") for name, _ in exports]
    return Diagnosis(
        f"{basename(entry.path)} has no {fault.name}",
        f"it was built as {listed(others)} and renamed"
        if others
        else "it is a plain library, or hides its init function",
        scene.installer.reinstall(problem.distributions, fresh=True) if problem.severity == "error" else [],
    )


def executable_stack(scene: Scene, problem: Problem) -> Diagnosis:
    paths = list(dict.fromkeys(scene.catalogue.tidy(fault.path) for fault in problem.faults))
    tunables = [*scene.shell.entries("GLIBC_TUNABLES"), "glibc.rtld.execstack=2"]
    return Diagnosis(
        f"{basename(paths[0])} asks for an executable stack",
        f"dlopen refuses that from glibc 2.41, and this is {scene.linker.libc}",
        [
            *_upgrade(scene, scene.owner(paths[0])),
            Fix(
                "clear the flag (patchelf 0.18 or later)",
                scene.shell.run(join("patchelf", "--clear-execstack", *paths)),
            ),
            Fix("allow it for the whole process", scene.shell.set("GLIBC_TUNABLES", tunables, keep=False)),
        ],
        scene.history(paths[0]),
        list(map(basename, paths)),
    )


def static_tls(scene: Scene, problem: Problem) -> Diagnosis:
    path = scene.catalogue.tidy(problem.faults[0].path)
    room = "musl has none" if scene.linker.libc.musl else "there is only about 1.6 KiB"
    preload = scene.shell.set("LD_PRELOAD", [*scene.shell.entries("LD_PRELOAD"), path], problem.severity == "error")
    return Diagnosis(
        f"there is no room for the thread-local storage of {basename(path)}",
        f"it needs static storage, and for libraries opened after start-up {room}",
        [Fix("load it at start-up", preload)],
        libraries=[basename(path)],
    )


def unsupported_cpu(scene: Scene, problem: Problem) -> Diagnosis:
    fault = problem.faults[0]
    level = fault.provider.library.elf.x86_levels.bit_length() if fault.provider else 0
    return Diagnosis(
        f"{basename(fault.path)} needs an x86-64-v{level} processor",
        f"this one reaches x86-64-v{scene.linker.search.cpu.level}",
        [scene.installer.rebuild(scene.owner(fault.path) or problem.entries[0].distribution, "this processor")],
        libraries=[basename(fault.path)],
    )


def _upgrade(scene: Scene, owner: Distribution | None) -> list[Fix]:
    if owner is None or not scene.installer.from_index(owner):
        return []
    return [
        scene.installer.install(
            f"upgrade {owner.name}, whose later releases may have dropped it", owner, [owner.name], upgrade=True
        )
    ]
