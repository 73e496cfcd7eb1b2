"""An add-on that was built for another torch."""

from abiscan.data.packages import TORCH_GLOBAL_UNTIL
from abiscan.data.suppliers import cuda_release, stem
from abiscan.data.torch_index import Release
from abiscan.diagnosis import torch_releases as releases
from abiscan.diagnosis.draft import Diagnosis
from abiscan.diagnosis.mismatch import meet_requirements, move_package
from abiscan.diagnosis.problems import Problem
from abiscan.diagnosis.scene import Scene
from abiscan.environment.distribution import Distribution
from abiscan.loader.binding import show
from abiscan.model import Fix


def built_for_another_torch(scene: Scene, problem: Problem) -> Diagnosis | None:
    addon, spec = problem.entries[0].distribution, scene.runtime.finder.find("torch")
    torch = scene.owner(spec.origin) if spec and spec.origin else None
    symbols = [show(name) for fault in problem.faults for name, _ in fault.symbols]
    libraries = [name for entry in problem.entries for name in entry.missing]
    if torch is addon or (torch is None and not any(map(releases.is_torchs, symbols + libraries))):
        return None
    needs, cuda = _needs(scene, problem)
    if torch is None:
        return _without_torch(scene, addon, releases.fitting(releases.known(needs)))
    own_cuda = _cuda_of(scene)
    other_cuda = bool(cuda and own_cuda and cuda != own_cuda and any(map(cuda_release, libraries)))
    uses_torch = any(map(releases.is_torchs, needs))
    if not (any(map(releases.is_torchs, symbols + libraries)) or (uses_torch and other_cuda)):
        return None
    if any(name.startswith("libtorch_cuda") for name in libraries) and not any(scene.copies("libtorch_cuda.so")):
        return _cuda_build_on_cpu_torch(scene, addon, torch)

    lacking = [name for name in symbols + libraries if releases.is_torchs(name)]
    fits = releases.fitting({*releases.known(needs), *lacking})
    if not fits and len(problem.entries) > 1:  # its files may be one for each release of torch
        return built_for_another_torch(scene, problem._replace(entries=problem.entries[:1]))
    if problem.entries[0].is_stand_in and not problem.faults[0].provider:
        fits = [release for release in fits if releases.is_older(release.version, TORCH_GLOBAL_UNTIL)]
    fits = [release for release in fits if release.cuda == str(cuda)] or ([] if other_cuda and not lacking else fits)
    installed = torch.version.partition("+")[0]
    if any(release.version == installed for release in fits):
        cause = f"it fits the usual wheel of torch {installed}, but {torch} here was built with other options"
        fits = []
    elif fits:
        cause = f"it fits torch {releases.span(fits)}, and {torch} is installed"
    else:
        cause = f"it fits no torch release up to {releases.newest()}: it was built for a later, nightly or custom one"
    if other_cuda:
        cause = f"it is built for CUDA {cuda} and the installed torch for CUDA {own_cuda}; {cause}"
    return Diagnosis(f"{addon} was built for another torch", cause, _fixes(scene, addon, torch, fits))


def _needs(scene: Scene, problem: Problem) -> tuple[set[str], int | None]:
    """All the symbols and libraries that the add-on's files ask others for, and the CUDA that they link."""
    addon, needs, cuda = problem.entries[0].distribution, set[str](), None
    for entry in problem.entries:
        for loaded in entry.load.scope if entry.load else ():
            if scene.owner(loaded.path) is addon:
                elf = loaded.library.elf
                needs.update((show(name) for name, version in elf.required if version is None), elf.needed)
                cuda = cuda or next((cuda_release(name) for name in elf.needed if stem(name) == "libcudart"), None)
    return needs, cuda


def _cuda_of(scene: Scene) -> int | None:
    entry = scene.scan.modules.get("torch._C")
    names = (loaded.name for loaded in entry.load.scope) if entry and entry.load else ()
    return next((cuda_release(name) for name in names if stem(name) == "libcudart"), None)


def _fixes(scene: Scene, addon: Distribution, torch: Distribution, fits: list[Release]) -> list[Fix]:
    from abiscan.diagnosis.requirements import allows

    python, asked = scene.runtime.platform.python, scene.requirements.of(addon, "torch")
    usable = [release.version for release in fits if python in release.pythons]
    usable = [version for version in usable if all(allows(each, version) for each in asked)] or usable
    rebuild = scene.installer.rebuild(addon, "the installed torch")
    pinned, moved = scene.pins.get("torch"), move_package(scene, addon, torch)
    if pinned in usable:
        return [scene.advice["torch"], rebuild]
    # Only a package that names its torch can have the installer find a matching release.
    keep_torch = (
        [*filter(None, [moved]), rebuild] if asked or not rebuild.command else [rebuild, *filter(None, [moved])]
    )
    if pinned is None and usable and scene.installer.from_index(torch):
        calm = [version for version in usable if not scene.requirements.objectors("torch", version)]
        version = (calm or usable)[-1]
        move_torch = meet_requirements(scene, addon, torch, f"torch=={version}", version)
        if move_torch.agreed or not keep_torch[0].command:
            scene.pins["torch"], scene.advice["torch"] = version, move_torch.fix
            return [move_torch.fix, *keep_torch]
        keep_torch.append(move_torch.fix)
    scene.pins.setdefault("torch", torch.version)
    return keep_torch


def _without_torch(scene: Scene, addon: Distribution, fits: list[Release]) -> Diagnosis:
    usable = [release.version for release in fits if scene.runtime.platform.python in release.pythons]
    fix = scene.installer.install("install torch", addon, [f"torch=={usable[-1]}" if usable else "torch"])
    return Diagnosis("torch is not installed", f"{addon} is built on torch {releases.span(fits)}".strip(), [fix])


def _cuda_build_on_cpu_torch(scene: Scene, addon: Distribution, torch: Distribution) -> Diagnosis:
    installer, fixes = scene.installer, []
    package = scene.catalogue.conda_package(torch)
    if package and installer.from_index(addon) and not scene.catalogue.conda_package(addon):
        commands = (
            installer.pip(addon, addon.name, verb="uninstall"),
            installer.conda(addon.name, f"{package.name}={package.version}"),
        )
        fixes.append(
            Fix(f"take {addon.name} from conda too, where it is built for this torch", scene.shell.run(*commands))
        )
    fixes.append(
        Fix(f"install the CPU build of {addon}, from the index that torch came from, or a CUDA build of torch")
    )
    return Diagnosis(f"{addon} is a CUDA build, and {torch} is CPU-only", "this torch has no libtorch_cuda.so", fixes)
