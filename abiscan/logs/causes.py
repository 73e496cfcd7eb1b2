"""What can be said of a failure from the log's text and the torch index alone."""

import re
from collections.abc import Callable, Sequence

from abiscan.data.driver import driver_symbols
from abiscan.data.packages import STANDARD_IMPORTS
from abiscan.data.suppliers import cuda_release, gcc_for, stem, supplier
from abiscan.diagnosis import torch_releases as releases
from abiscan.diagnosis.draft import Diagnosis
from abiscan.diagnosis.logged import LoggedFailure
from abiscan.diagnosis.shell import Shell, join
from abiscan.diagnosis.supply import how_to_get
from abiscan.model import Evidence, Fix
from abiscan.wording import basename, listed

_CUDA_SYMBOLS = {
    "nccl": "libnccl.so.2",
    "cublasLt": "libcublasLt.so",
    "cublas": "libcublas.so",
    "cudnn": "libcudnn.so",
    "__nvJitLink": "libnvJitLink.so",
    "cuda": "libcudart.so",
    "cupti": "libcupti.so",
}
_UNSET = Fix("if LD_LIBRARY_PATH names another copy, run without it", "unset LD_LIBRARY_PATH")


def _subject(sighting: LoggedFailure) -> str:
    return sighting.package or basename(sighting.file) or "the module"


def _reinstall(sighting: LoggedFailure, how: str = "with the Python that runs it") -> Fix:
    """In words: a log shows the import name, which may belong to a stranger on the index."""
    return Fix(f"reinstall {_subject(sighting)} {how} (pip's --force-reinstall --no-cache-dir)")


def _rebuild(sighting: LoggedFailure, against: str) -> Fix:
    return Fix(f"rebuild {_subject(sighting)} against {against}, with pip's --no-build-isolation --no-cache-dir")


def _another_torch(first: LoggedFailure, names: Sequence[str], what: str) -> Diagnosis:
    fits, fixes = releases.fitting(names), [_rebuild(first, "the installed torch")]
    python = re.search(r"python(3\.\d+)", first.frame)
    usable = [each for each in fits if not python or python[1] in each.pythons]
    if fits and first.package != "torch":
        cause = f"{what} in torch {releases.span(fits)}, and not in the torch that is installed"
        if usable and usable[-1].version != releases.newest():
            fixes.insert(
                0, Fix("install the newest torch that has it", join("pip", "install", f"torch=={usable[-1].version}"))
            )
        else:
            fixes.insert(0, Fix(f"install the torch that {_subject(first)} names, or its build for your torch"))
        return Diagnosis(f"{_subject(first)} was built for another torch", cause, fixes)
    if first.package == "torch":
        cause = "another libtorch is on LD_LIBRARY_PATH, or an upgrade of torch broke off"
        return Diagnosis("torch's own files do not match", cause, [_UNSET, _reinstall(first)])
    cause = f"no torch release up to {releases.newest()} has it: it is from a later, nightly or custom build"
    return Diagnosis(f"{_subject(first)} was built for another torch", cause, fixes)


def _undefined_symbol(group: Sequence[LoggedFailure]) -> Diagnosis:
    first, subject = group[0], _subject(group[0])
    if torch_symbols := [each.symbol for each in group if releases.is_torchs(each.symbol)]:
        return _another_torch(first, torch_symbols, "the symbol is" if len(torch_symbols) == 1 else "the symbols are")
    if re.match(r"_?Py[A-Z_]", first.symbol):
        fixes = [_reinstall(first), Fix(f"upgrade {subject}, or use a Python that it supports")]
        return Diagnosis(
            f"{subject} was built for another Python", f"this Python does not export {first.symbol}", fixes
        )
    library = first.library or (first.version if ".so" in first.version else "")
    library = library or next((name for start, name in _CUDA_SYMBOLS.items() if first.symbol.startswith(start)), "")
    if cuda_release(library) is not None:
        cause = "an older copy wins: one on LD_LIBRARY_PATH, one loaded earlier, or another wheel's at the same path"
        fixes = [
            _UNSET,
            Fix(f"reinstall the nvidia wheel that holds {library}, at the release that {subject} requires"),
        ]
        return Diagnosis(
            f"{basename(first.file) or subject} met the wrong {library}", cause, fixes, libraries=[library]
        )
    if space := re.search(r"lts_\d{8}", first.symbol):
        cause = (
            f"it needs Abseil's {space[0]} namespace, which changes with each release of the library that holds Abseil"
        )
    elif "__cxx11" in first.symbol or "B5cxx11" in first.symbol or re.search(r"RKSs|ESs", first.symbol):
        cause = "the library is of another release, or was built with the other std::string ABI"
    else:
        cause = f"the {library or 'library'} that was found is another release than the one it was linked against"
    fixes = [Fix(f"install matching releases of {subject} and the package that holds its library"), _UNSET]
    return Diagnosis(f"{subject} was built against another library", cause, fixes, libraries=[library] * bool(library))


def _missing_version(group: Sequence[LoggedFailure]) -> Diagnosis:
    first, subject, versions = group[0], _subject(group[0]), [each.version for each in group]
    name = basename(first.library)
    if first.version.startswith("GLIBC_"):
        fixes = [_reinstall(first, "on this system"), Fix(f"use a base system with glibc {first.version[6:]} or later")]
        found = Diagnosis(
            f"{subject} needs glibc {first.version[6:]}", "it was built on a newer system than this one", fixes
        )
    elif name.startswith("libstdc++"):
        gcc = gcc_for(versions)
        upgrade = Fix(
            "in conda, upgrade libstdc++", join("conda", "install", f"libstdcxx-ng>={gcc}" if gcc else "libstdcxx-ng")
        )
        fixes = [
            upgrade,
            Fix(f"check LD_PRELOAD and LD_LIBRARY_PATH, and import {subject} before other packages"),
        ]
        newer = f"the libstdc++ of GCC {gcc} or later" if gcc else "a newer libstdc++"
        found = Diagnosis(f"{subject} needs {newer}", "the copy that was loaded is older", fixes)
    else:
        cause = "two releases are mixed, often through LD_LIBRARY_PATH or a hand-made link"
        found = Diagnosis(
            f"{name} is not the release that {subject} needs",
            cause,
            [_UNSET, Fix(f"install the {name} that has {first.version}")],
        )
    found.evidence, found.libraries = (
        [Evidence("needs", f"{listed(versions)} of {name}"), Evidence("picked", first.library)],
        [name],
    )
    return found


def _missing_library(group: Sequence[LoggedFailure]) -> Diagnosis:
    first, subject = group[0], _subject(group[0])
    names = list(dict.fromkeys(each.library or each.name.lower() for each in group))
    names = [name if ".so" in name else f"lib{name}.so" for name in names]
    name = basename(names[0])
    if name.startswith(("libc.musl-", "ld-linux")):
        built, here = ("musl", "glibc") if "musl" in name else ("glibc", "musl")
        found = Diagnosis(
            f"{subject} is built for {built}, not {here}",
            "it was installed on another kind of Linux and copied here",
            [_reinstall(first, "on this system")],
        )
    elif "-packages/" in names[0]:
        cause = "the loader says this of a file that is gone, and also of one for, say, aarch64 on x86-64"
        found = Diagnosis(f"{name} is absent or for another processor", cause, [_reinstall(first, "on this machine")])
    elif driver_symbols(name):
        fixes = [Fix("install the NVIDIA driver; for a container, run it with --gpus all")]
        found = Diagnosis("the GPU driver is not installed", f"{name} comes with the driver, never with a wheel", fixes)
    elif releases.is_torchs(name):
        found = _missing_torch_library(first, name)
    elif stem(name) != name.partition(".so")[0]:
        cause = f"it is a private library of {subject}, kept in a .libs folder beside the package"
        found = Diagnosis(f"{name} is gone", cause, [_reinstall(first)])
    else:
        fixes = how_to_get(Shell(None), names)
        cause = "it is not installed, is installed under another version number, or lies where the loader does not look"
        if cuda_release(name) is not None:
            cause = "it comes with the CUDA toolkit or an nvidia wheel, which is absent or of another release"
        elif (known := supplier(name)) and known.conda:
            fixes.append(Fix("in conda", join("conda", "install", known.conda)))
        found = Diagnosis(f"{listed(map(basename, names), 2)} could not be found", cause, fixes)
    found.libraries = names
    return found


def _missing_torch_library(first: LoggedFailure, name: str) -> Diagnosis:
    fits = releases.fitting([name])
    if not fits or fits[-1].version != releases.newest():
        return _another_torch(first, [name], f"{name} is")
    if "cuda" in name:
        fixes = [Fix(f"install the CPU build of {_subject(first)}, or a CUDA build of torch")]
        return Diagnosis(
            f"{_subject(first)} is a CUDA build, and torch is CPU-only", f"only CUDA builds of torch have {name}", fixes
        )
    cause = "an add-on has no search path to torch's libraries, and relies on their being loaded"
    return Diagnosis("torch was not imported first", cause, [Fix("put `import torch` before this import")])


def _numpy(group: Sequence[LoggedFailure]) -> Diagnosis:
    subject = _subject(group[0])
    if any(each.name in ("API", "ndarray", "ufunc") for each in group):
        fixes = [Fix("upgrade NumPy", "pip install --upgrade numpy")]
        return Diagnosis(
            f"{subject} was built for a newer NumPy", "the installed numpy's C API is older than it asks for", fixes
        )
    fixes = [Fix("go back to NumPy 1", "pip install 'numpy<2'"), Fix(f"upgrade {subject} to a release for NumPy 2")]
    return Diagnosis(f"{subject} was built for NumPy 1, and NumPy 2 is installed", "NumPy 2 changed its C ABI", fixes)


def _hidden(group: Sequence[LoggedFailure]) -> Diagnosis:
    subject = _subject(group[0])
    cause = "the package caught the loader's error; nearly always it was built for another torch or CUDA"
    fixes = [
        Fix("see the hidden error, in that environment", "abiscan"),
        Fix(f"install the {subject} that matches your torch"),
    ]
    return Diagnosis(f"{subject} could not load its native code", cause, fixes)


def _absent_module(group: Sequence[LoggedFailure]) -> Diagnosis:
    first = group[0]
    name = ".".join(filter(None, [first.name, first.symbol]))
    if name in STANDARD_IMPORTS.values():
        fixes = [Fix("install the library's development package and build Python again, or use a prebuilt Python")]
        return Diagnosis(
            f"this Python was built without {name}", "the library's headers were absent when it was compiled", fixes
        )
    cause = "it was probably installed for another Python or platform, whose files import ignores, or was never built"
    return Diagnosis(f"the compiled module {name} is probably missing", cause, [_reinstall(first)])


def _damaged(group: Sequence[LoggedFailure]) -> Diagnosis:
    first = group[0]
    if "align" in first.name:
        cause = "its segments are misaligned, which strip does to libraries that auditwheel has patched"
    else:
        cause = "it is for another system such as macOS, is a Git LFS pointer, or was cut short"
    return Diagnosis(
        f"{basename(first.file)} is not a loadable Linux library", cause, [_reinstall(first, "on this system")]
    )


def _platform(group: Sequence[LoggedFailure]) -> Diagnosis:
    first = group[0]
    built = f"Python {first.version}" if first.version else "another processor"
    return Diagnosis(
        f"{_subject(first)} is built for {built}", "it was installed elsewhere and copied here", [_reinstall(first)]
    )


def _stack(group: Sequence[LoggedFailure]) -> Diagnosis:
    first = group[0]
    fixes = [
        Fix(f"upgrade {_subject(first)}"),
        Fix("allow it for the process", "export GLIBC_TUNABLES=glibc.rtld.execstack=2"),
    ]
    return Diagnosis(
        f"{basename(first.library)} asks for an executable stack",
        "glibc refuses that from 2.41",
        fixes,
        libraries=[first.library],
    )


def _tls(group: Sequence[LoggedFailure]) -> Diagnosis:
    path = group[0].library
    fixes = [Fix("load it at start-up", Shell(None).set("LD_PRELOAD", [path]))]
    cause = "libraries opened after start-up share very little static storage"
    return Diagnosis(
        f"there is no room for the thread-local storage of {basename(path)}", cause, fixes, libraries=[path]
    )


def _cpu(group: Sequence[LoggedFailure]) -> Diagnosis:
    return Diagnosis(
        f"{basename(group[0].file)} needs a newer processor",
        "it is marked for a higher x86-64 level",
        [_rebuild(group[0], "this processor")],
    )


def _no_init(group: Sequence[LoggedFailure]) -> Diagnosis:
    return Diagnosis(
        f"the file has no {group[0].name}",
        "it was renamed, built for Python 2, or is a plain library",
        [_reinstall(group[0])],
    )


CAUSES: dict[str, Callable[[Sequence[LoggedFailure]], Diagnosis]] = {
    "undefined-symbol": _undefined_symbol,
    "missing-version": _missing_version,
    "missing-library": _missing_library,
    "numpy-abi": _numpy,
    "extension-not-loaded": _hidden,
    "missing-file": _absent_module,
    "damaged-file": _damaged,
    "wrong-platform": _platform,
    "executable-stack": _stack,
    "static-tls": _tls,
    "unsupported-cpu": _cpu,
    "no-init-function": _no_init,
}
