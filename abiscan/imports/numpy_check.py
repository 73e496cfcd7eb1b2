"""Holds each distribution's modules against the installed NumPy."""

import posixpath
from collections.abc import Iterable

from abiscan.elf.constants import read_only_data
from abiscan.environment.distribution import Distribution
from abiscan.imports.entry import Entry
from abiscan.imports.numpy_abi import Build, installed_numpy, read_build
from abiscan.imports.target import Target
from abiscan.loader.library import Library
from abiscan.loader.objects import Cause, Fault

# Every way to reach NumPy's C interface unwraps a capsule or, for Cython's types, imports a module.
_WAYS_IN = frozenset({(b"PyCapsule_GetPointer", None), (b"PyImport_ImportModule", None)})
_LAST_OF_NUMPY_1 = (1, 25)  # the last C API of that generation, which serves every build for it
_LARGE_BYTES = 8 << 20


class NumpyCheck:
    def __init__(self, target: Target) -> None:
        self.installed = installed_numpy(target)
        self.faults: dict[str, Fault] = {}  # modules that refuse to import
        self.builds: dict[Distribution, Build] = {}  # what each mismatched distribution was built for

    def check(self, modules: Iterable[Entry]) -> None:
        if self.installed is None:
            return
        by_distribution: dict[Distribution, list[Entry]] = {}
        for entry in modules:
            if entry.load and entry.load.scope and entry.unit != "numpy" and entry.distribution.name != "python":
                by_distribution.setdefault(entry.distribution, []).append(entry)
        for entries in by_distribution.values():
            self._check_distribution(entries, self.installed)

    def _check_distribution(self, entries: list[Entry], installed: tuple[int, int]) -> None:
        builds: dict[Library, Build | None] = {}
        for entry in sorted(
            entries, key=lambda entry: entry.load.scope[0].library.elf.layout.blob.size if entry.load else 0
        ):
            for number, library in enumerate(self._own_libraries(entry)):
                if library not in builds:
                    is_worth_reading = self._is_worth_reading(library, entry.distribution, installed)
                    builds[library] = read_build(library.elf.layout, installed) if is_worth_reading else None
                build = builds[library]
                if build is None:
                    continue
                if message := _complaint(build, installed):
                    self._report(entry, build, message, is_own_check=number == 0)
                    break
                if build.checks_itself and entry.distribution not in self.builds:
                    return  # one wheel is built against one NumPy's headers

    def _is_worth_reading(self, library: Library, distribution: Distribution, installed: tuple[int, int]) -> bool:
        if _WAYS_IN.isdisjoint(library.elf.required):
            return False
        layout = library.elf.layout
        if layout.blob.size < _LARGE_BYTES or sum(each.file_size for each in read_only_data(layout)) < _LARGE_BYTES:
            return True
        # Searching so many constants is slow. Under a late NumPy 1 only a rare build refuses, and says so in metadata.
        late_1 = _LAST_OF_NUMPY_1 <= installed < (2, 0)
        return distribution.mentions("numpy>=2" if late_1 else "numpy")

    def _own_libraries(self, entry: Entry) -> list[Library]:
        """The module, and then those of its libraries that lie in its package, where the check may be."""
        scope = entry.load.scope if entry.load else []
        folder = f"/{entry.unit.partition('.')[0]}/"
        return [each.library for each in scope if each is scope[0] or folder in posixpath.normpath(each.path)]

    def _report(self, entry: Entry, build: Build, message: str, is_own_check: bool) -> None:
        fault = Fault(Cause.NUMPY, message, build.flavour, entry.path)
        if build.checks_itself or entry.distribution not in self.builds:
            self.builds[entry.distribution] = build
        if build.checks_itself and is_own_check:
            self.faults[entry.path] = fault
            entry.faults = entry.faults or [fault]
        else:
            entry.warning = fault
            if build.checks_itself and entry.distribution.mentions("numpy"):
                entry.undecided = "its library rejects this NumPy, and it may carry on without"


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
