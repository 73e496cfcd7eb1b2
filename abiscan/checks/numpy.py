"""Holds each module against the installed NumPy."""

import posixpath
from collections.abc import Iterator

from abiscan.checks.base import LoadedModule
from abiscan.checks.numpy_build import Build, installed_numpy, read_build
from abiscan.elf.constants import read_only_data
from abiscan.environment.distribution import Distribution
from abiscan.loader.library import Library
from abiscan.loader.objects import Fault
from abiscan.python.results import Gap, ModuleFault, Suspicion
from abiscan.python.runtime import Runtime

# Every way to reach NumPy's C interface unwraps a capsule or, for Cython's types, imports a module.
_WAYS_IN = frozenset({(b"PyCapsule_GetPointer", None), (b"PyImport_ImportModule", None)})
_LAST_OF_NUMPY_1 = (1, 25)  # the last C API of that generation, which serves every build for it
_LARGE_BYTES = 8 << 20


class NumpyCheck:
    def __init__(self, runtime: Runtime) -> None:
        self._installed = installed_numpy(runtime)
        self._builds: dict[Library, Build | None] = {}

    def inspect(self, module: LoadedModule) -> Iterator[Fault | Suspicion | Gap]:
        installed, top = self._installed, module.name.partition(".")[0]
        if installed is None or top == "numpy" or module.distribution.name == "python":
            return
        # The check may be in one of the libraries that lie in its package.
        scope = module.load.scope
        for loaded in [scope[0], *(each for each in scope[1:] if f"/{top}/" in posixpath.normpath(each.path))]:
            library = loaded.library
            if library not in self._builds:
                is_worth_reading = self._is_worth_reading(library, module.distribution, installed)
                self._builds[library] = read_build(library.elf.layout, installed) if is_worth_reading else None
            build = self._builds[library]
            if build is None or (message := _complaint(build, installed)) is None:
                continue
            fault = Fault(ModuleFault.NUMPY, message, build.flavour, module.path, details=build)
            if build.checks_itself and loaded is scope[0]:
                yield fault
                return
            yield Suspicion(fault)
            if build.checks_itself and module.distribution.mentions("numpy"):
                yield Gap(module.path, "its library rejects this NumPy, and it may carry on without")
            return

    def _is_worth_reading(self, library: Library, distribution: Distribution, installed: tuple[int, int]) -> bool:
        if _WAYS_IN.isdisjoint(library.elf.required):
            return False
        layout = library.elf.layout
        if layout.blob.size < _LARGE_BYTES or sum(each.file_size for each in read_only_data(layout)) < _LARGE_BYTES:
            return True
        # Searching so many constants is slow. Under a late NumPy 1 only a rare build refuses, and says so in metadata.
        late_1 = _LAST_OF_NUMPY_1 <= installed < (2, 0)
        return distribution.mentions("numpy>=2" if late_1 else "numpy")


def _complaint(build: Build, installed: tuple[int, int]) -> str | None:
    """What the module would say; for one that checks nothing, what is wrong."""
    if build.generation < installed[0]:
        return {
            "C API": "_ARRAY_API not found",
            "Cython": "numpy.dtype size changed, may indicate binary incompatibility",
        }.get(build.flavour, "it has NumPy 1's dtype layout compiled in")
    if build.oldest and build.oldest > installed:
        return "module compiled against a newer API version than this version of numpy has"
    return None
