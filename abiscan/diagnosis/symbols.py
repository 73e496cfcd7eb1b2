"""Why a symbol or a symbol version is missing although every library was found."""

import re

from abiscan.data.suppliers import gcc_for, supplier
from abiscan.diagnosis import shadowing, tampering
from abiscan.diagnosis.draft import Diagnosis
from abiscan.diagnosis.mismatch import conda_dependency, declared, move_package, same_release
from abiscan.diagnosis.problems import Problem
from abiscan.diagnosis.scene import Scene
from abiscan.diagnosis.signature import Twin
from abiscan.diagnosis.torch_addon import built_for_another_torch
from abiscan.environment.distribution import Distribution
from abiscan.loader.binding import show
from abiscan.loader.library import Library
from abiscan.loader.objects import Fault, Loaded
from abiscan.model import Evidence, Fix
from abiscan.wording import basename, listed, natural, subject

PYTHON_API = re.compile(r"_?Py[A-Z_]")
_FAMILY = re.compile(rb"_Z[A-Z]*\d+[A-Za-z]\w{1,3}|_*[A-Za-z][a-z]+\d*(_|(?=[A-Z]))|_*[A-Z]{2,}_")


def undefined_symbol(scene: Scene, problem: Problem, twin: Twin | None) -> Diagnosis:
    entry, fault = problem.entries[0], problem.faults[0]
    user = (fault.user and scene.owner(fault.user.path)) or entry.distribution
    name = show(fault.symbols[0][0])
    if PYTHON_API.match(name):
        return _other_python(scene, user, name)
    provider = twin.library if twin else _likely_provider(scene, problem)
    suspects = [provider] if provider else []
    if found := (
        shadowing.by_variable(scene, entry)
        or tampering.overwritten(scene, entry.load.scope if entry.load else [], entry.distribution)
        or tampering.clobbered(scene, suspects)
        or built_for_another_torch(scene, problem)
    ):
        if twin and "std::string" in twin.difference:
            found.cause += f"; {twin.difference}"
        found.libraries += [basename(each.name) for each in suspects]
        return found
    copy = shadowing.better_copy(scene, entry, suspects or (entry.load.scope[1:] if entry.load else []))
    if provider and (not copy or _has_declared_fix(scene, user, provider)):
        found = _other_build(scene, user, fault, provider, twin.difference if twin else "the symbol is gone")
        found.evidence = found.evidence[twin is not None :]
        return found
    return shadowing.by_search_order(scene, *copy) if copy else _underlinked(scene, user, fault)


def missing_version(scene: Scene, problem: Problem) -> Diagnosis:
    entry, fault = problem.entries[0], problem.faults[0]
    provider, user = fault.provider, (fault.user and scene.owner(fault.user.path)) or entry.distribution
    assert provider is not None
    needed = sorted({each.version for each in problem.faults if each.path == fault.path}, key=natural, reverse=True)
    family = fault.version.rstrip("0123456789._")
    needed.sort(key=lambda version: not version.startswith(family))
    offered = sorted(
        (v for v in provider.library.elf.versions.defined or () if re.fullmatch(rf"{re.escape(family)}[_\d.]+", v)),
        key=natural,
    )
    evidence = [
        Evidence(
            "needs",
            f"{listed(needed)} of {fault.name}",
            f"for {basename(fault.user.path)}" if fault.user and fault.user.path != entry.path else "",
        ),
        Evidence("has", f"up to {offered[-1]}" if offered else "no such versions", scene.short(provider.path)),
    ]
    found = (
        shadowing.by_variable(scene, entry)
        or tampering.overwritten(scene, [provider], user)
        or tampering.clobbered(scene, [provider])
    )
    if found:
        evidence.pop()
    elif family == "GLIBC":
        found = _old_glibc(scene, problem, needed[0])
    elif fault.name.startswith("libstdc++"):
        found = _old_libstdcxx(scene, problem, provider, needed)
    elif (copy := shadowing.better_copy(scene, entry, [provider])) and not _has_declared_fix(scene, user, provider):
        found = shadowing.by_search_order(scene, *copy)
    else:
        found = _other_build(scene, user, fault, provider, f"it lacks {needed[0]}")
    if any(each.label == "picked" for each in found.evidence):
        evidence[1:] = [Evidence("has", each.text) for each in evidence[1:]]
    found.evidence[:0] = evidence
    found.libraries.append(fault.name)
    return found


def _likely_provider(scene: Scene, problem: Problem) -> Loaded | None:
    """The library that the version names, or else the one with the most symbols of the same family."""
    fault, load = problem.faults[0], problem.entries[0].load
    name, version = fault.symbols[0]
    if fault.user is None or load is None:
        return fault.provider
    for need in fault.user.library.elf.versions.needs:
        if need.name == version:
            return fault.user.dependencies.get(need.library)
    others = [each for each in fault.user.dependencies.values() if each and not each.name.startswith("libc.")]
    if family := _FAMILY.match(name):
        counts = {each: each.library.elf.dynamic.strings.count(b"\0" + family[0]) for each in others}
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    bundled = [each for each in others if not scene.is_system(each.path) and each.place.rule != "loader"]
    return bundled[0] if len(bundled) == 1 else None


def _has_declared_fix(scene: Scene, user: Distribution, provider: Loaded) -> bool:
    owner = scene.owner(provider.path)
    return owner is not None and declared(scene, user, owner) is not None


def _other_python(scene: Scene, user: Distribution, symbol: str) -> Diagnosis:
    python = f"Python {scene.runtime.platform.python}"
    built = [f"3.{match[1]}" for tag, _, _ in user.tags if (match := re.fullmatch(r"cp3(\d+)", tag))]
    if built and scene.runtime.platform.python not in built:
        cause = f"its wheel is for Python {built[0]} and later, and {python} has no {symbol}"
        return Diagnosis(f"{user} was built for a newer Python", cause, scene.installer.reinstall([user]))
    fixes = [
        Fix(f"use a Python that {user} supports, or regenerate its C sources with a current Cython and rebuild it")
    ]
    if scene.installer.from_index(user):
        fixes.insert(
            0,
            scene.installer.install(
                f"upgrade {user.name}, if it has a release for {python}", user, [user.name], upgrade=True
            ),
        )
    return Diagnosis(
        f"{user} uses a part of the C API that {python} lacks", f"{python} does not export {symbol}", fixes
    )


def _other_build(scene: Scene, user: Distribution, fault: Fault, provider: Loaded, difference: str) -> Diagnosis:
    name, owner = basename(provider.name or provider.path), scene.owner(provider.path)
    evidence = [scene.picked(provider), *scene.history(provider.path)]
    real = basename(scene.root.realpath(provider.path))
    cause = f"it was linked against another build of {name}: {difference}"
    if (soname := provider.library.elf.soname) and soname != name and real != name and "/" not in provider.name:
        cause = f"{name} is only a link to {real}, another generation of the library"
    fixes: list[Fix | None] = [conda_dependency(scene, fault.user.path, provider.path) if fault.user else None]
    if owner is user:
        cause = f"{name} belongs to the same distribution, so its files are from different builds: {difference}"
        return Diagnosis(
            f"the files of {user} do not match each other",
            cause,
            scene.installer.reinstall([user], fresh=True),
            evidence,
            [name],
        )
    if owner and (unmet := declared(scene, user, owner)):
        cause, fixes = f"{unmet[0]}; {difference}", [*unmet[1]]
    elif owner:
        fixes += [same_release(scene, user, owner), move_package(scene, user, owner)]
    if user is not scene.catalogue.python:
        fixes.append(scene.installer.rebuild(user, f"the installed {owner.name if owner else name}"))
    fixes = [*filter(None, fixes)] or [Fix(f"install the release of {name} that {user} was built against")]
    summary = f"{user} was built for another {owner.name if owner else name}"
    return Diagnosis(summary, cause, [*filter(None, fixes)], evidence, [name])


def _underlinked(scene: Scene, user: Distribution, fault: Fault) -> Diagnosis:
    symbol = show(fault.symbols[0][0])
    folders = tuple({f"/{top}{end}" for top in user.top_levels for end in ("/", ".libs/")})
    nearby = [file.path for file in scene.inventory.files if any(folder in file.path for folder in folders)]
    for path in [*nearby[:200], *scene.copies("libstdc++.so.6")]:
        library = scene.linker.shelf.get(path)
        if isinstance(library, Library) and scene.linker.binder.supplied(library, fault.symbols[:1]):
            preload = scene.shell.set("LD_PRELOAD", [path, *scene.shell.entries("LD_PRELOAD")], keep=False)
            return Diagnosis(
                f"{user} was not linked against {basename(path)}",
                f"{basename(path)} defines the symbol, but nothing brings it into this file's scope",
                [
                    Fix(f"load {basename(path)} first", preload),
                    Fix(f"rebuild {user.name} so that it links {basename(path)}"),
                ],
                [Evidence("has", scene.short(path), "not in scope")],
                [basename(path)],
            )
    return Diagnosis(
        f"nothing defines {symbol if not symbol.startswith('_Z') else 'a C++ symbol that it uses'}",
        "none of the libraries in its scope has the symbol, so it was built against other ones",
        [scene.installer.rebuild(user, "the installed libraries")],
    )


def _old_glibc(scene: Scene, problem: Problem, version: str) -> Diagnosis:
    users = list(
        dict.fromkeys(scene.owner(f.user.path) or e.distribution for e in problem.entries for f in e.faults if f.user)
    )
    wanted = (
        version.removeprefix("GLIBC_") if version[6:7].isdigit() else "2.36" if "RELR" in version else "later than this"
    )
    return Diagnosis(
        f"{subject(users, 'needs', 'need')} glibc {wanted}, and this system has {scene.linker.libc}",
        "it was built or picked on a newer system; glibc cannot be upgraded by itself",
        [*scene.installer.reinstall(users, fresh=True), Fix(f"use a base system with glibc {wanted} or later")],
        scene.history(problem.entries[0].path),
    )


def _old_libstdcxx(scene: Scene, problem: Problem, provider: Loaded, needed: list[str]) -> Diagnosis:
    gcc = gcc_for(needed)
    newer = f"the libstdc++ of GCC {gcc} or later" if gcc else "a newer libstdc++"
    found = Diagnosis(
        f"{problem.entries[0].distribution} needs {newer}",
        "the libstdc++ that is found first is older",
        [],
        [scene.picked(provider)],
    )
    if scene.conda_owners(provider.path):
        found.fixes.append(
            scene.installer.conda_fix("upgrade conda's libstdc++", f"libstdcxx-ng>={gcc}" if gcc else "libstdcxx-ng")
        )
    if copy := shadowing.better_copy(scene, problem.entries[0], [provider]):
        shadowed = shadowing.by_search_order(scene, *copy)
        found.cause, found.evidence = shadowed.cause, shadowed.evidence
        found.fixes += shadowed.fixes[:1]
    if scene.is_system(provider.path):
        found.fixes += scene.installer.reinstall(problem.distributions, fresh=True)
        package = supplier(provider.name)
        found.fixes.append(Fix(f"use a base system whose {package.apt if package else provider.name} is {newer}"))
    found.fixes = found.fixes or [Fix(f"replace {scene.short(provider.path)} with {newer}")]
    return found
