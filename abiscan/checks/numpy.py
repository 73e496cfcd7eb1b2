"""Holds each module against the installed NumPy."""

import posixpath
import re
from collections.abc import Iterator

from abiscan.checks.base import LoadedModule
from abiscan.checks.binary import SIZE_CHANGED, Binaries, Binary, why_unread
from abiscan.checks.numpy_build import Build, Release, build_of, installed_numpy
from abiscan.elf.file import ElfFile
from abiscan.elf.layout import ElfError
from abiscan.loader.objects import Fault
from abiscan.python.results import Gap, ModuleFault, Suspicion
from abiscan.python.runtime import Runtime

# Every way to reach NumPy's C interface unwraps a capsule or, for Cython's types, imports a module.
_WAYS_IN = frozenset({(b"PyCapsule_GetPointer", None), (b"PyImport_ImportModule", None)})
# `import_array()` prints the real complaint, and raises this in its place. Cython may add to it.
_FAILED_TO_IMPORT = re.compile(rb"numpy\._?core\.multiarray failed to import(?: \(auto-generated[ -~]{0,250}it\)\.)?")


class NumpyCheck:
    def __init__(self, runtime: Runtime, binaries: Binaries) -> None:
        self._installed, self._binaries = installed_numpy(runtime), binaries
        self._library_builds: dict[ElfFile, Build | None] = {}

    def inspect(self, module: LoadedModule) -> Iterator[Fault | Suspicion | Gap]:
        installed, top = self._installed, module.name.partition(".")[0]
        if installed is None or top == "numpy" or module.distribution.name == "python":
            return
        try:
            found = list(self._judge_module(module, installed))
            yield from found or self._judge_libraries(module, top, installed)
        except (ElfError, OSError) as error:
            yield Gap(module.path, f"which NumPy it was built for is unknown: {why_unread(error)}")

    def _judge_module(self, module: LoadedModule, installed: Release) -> Iterator[Fault | Suspicion | Gap]:
        elf = module.load.scope[0].library.elf
        if _WAYS_IN.isdisjoint(elf.required):
            return
        binary = self._binaries.of(elf)
        build = build_of(binary, installed)
        if build is None or build.suits(installed):
            return
        fault = _fault(module, build, installed, binary)
        if build.flavour != "C API":
            yield fault if build.checks_itself else Suspicion(fault)
            return
        from abiscan.checks.timing import weigh

        names = binary.constants.addresses(b"_ARRAY_API\0")
        if found := weigh(fault, binary, (site for name in names for site in binary.program.uses_of(name))):
            yield found

    def _judge_libraries(self, module: LoadedModule, top: str, installed: Release) -> Iterator[Suspicion | Gap]:
        """Judge the libraries that lie in the module's package, which may hold the check in its stead."""
        for loaded in module.load.scope[1:]:
            elf = loaded.library.elf
            if _WAYS_IN.isdisjoint(elf.required) or f"/{top}/" not in posixpath.normpath(loaded.path):
                continue
            if elf not in self._library_builds:
                self._library_builds[elf] = build_of(Binary(elf), installed)
            build = self._library_builds[elf]
            if build and not build.suits(installed):
                yield Suspicion(_fault(module, build, installed, Binary(elf)))
                if build.checks_itself and module.distribution.mentions("numpy"):
                    yield Gap(module.path, "its library rejects this NumPy, and it may carry on without")
                return


def _fault(module: LoadedModule, build: Build, installed: Release, binary: Binary) -> Fault:
    return Fault(ModuleFault.NUMPY, _message(build, installed, binary), build.flavour, module.path, details=build)


def _message(build: Build, installed: Release, binary: Binary) -> str:
    """Return the last thing that the import prints or, for a module that checks nothing, what is wrong."""
    if build.shortfall:
        name, expected, found = build.shortfall
        return f"numpy.{name} {SIZE_CHANGED}. Expected {expected} from C header, got {found} from PyObject"
    if not build.checks_itself:
        return "it has NumPy 1's dtype layout compiled in"
    text = binary.constants.near(b"failed to import")
    if binary.imports_cython_classes:
        from abiscan.checks.cython.strings import string_tables

        text += b"".join(string_tables(binary) or ())
    if raised := _FAILED_TO_IMPORT.findall(text):
        return str(max(raised, key=len).decode())
    if build.generation < installed[0]:
        return "_ARRAY_API not found"
    return "module compiled against a newer API version than this version of numpy has"
