"""The importable packages of an environment, and which of their source files mention loading a library."""

import re
from collections.abc import Iterator
from functools import cached_property

from abiscan.environment.distribution import Distribution
from abiscan.python.finder import Spec
from abiscan.python.runtime import Runtime
from abiscan.python.source import opens_libraries
from abiscan.scanner.entry import Entry
from abiscan.trace.relevance import Heat

# Reading every source file would take longer than the rest of the scan. In a package of more than SMALL files, and
# with no failing binary, only the files whose names suggest it are searched for ctypes and cffi.
SMALL, MEDIUM = 30, 150
_LONGEST_TRAIL = 6
_MANY_LIBRARIES = 40
_LOADER_NAME = re.compile(
    r"lib|ffi|dll|load(?!er_)|native|binding|ctypes|wrapper|c_?api|^_?(base|core|api|ext\w*|\w*init\w*)\.py"
)
_NOT_PRODUCT = frozenset(
    {"tests", "test", "testing", "examples", "docs", "include", "__pycache__", "setup", "conftest"}
)


class Unit:
    """A top-level package or module; inside a namespace package, the first real one."""

    def __init__(self, runtime: Runtime, name: str, spec: Spec | None) -> None:
        self._runtime, self.name, self.spec = runtime, name, spec
        self.entries: list[Entry] = []
        self._reachable: dict[str, bool] = {}

    @cached_property
    def distribution(self) -> Distribution | None:
        if self.entries:
            return self.entries[0].distribution
        return self._runtime.installation.catalogue.owner(self.spec.origin) if self.spec and self.spec.origin else None

    @cached_property
    def sources(self) -> list[tuple[str, str, int]]:
        """Each file's folder, name and depth."""
        if self.spec is None:
            return []
        if not self.spec.locations:
            folder, _, name = (self.spec.origin or "").rpartition("/")
            return [(folder, name, 0)] if name.endswith(".py") else []
        found, listings = [], self._runtime.installation.inventory.listings
        waiting = [(folder, 0) for folder in self.spec.locations]
        for folder, depth in waiting:
            if listing := listings.get(folder):
                found += [(folder, name, depth) for name in listing.files if name.endswith(".py")]
                waiting += [(f"{folder}/{name}", depth + 1) for name in listing.directories if name not in _NOT_PRODUCT]
        return found

    @cached_property
    def likely(self) -> set[str]:
        """The files that are searched even when nothing is wrong."""
        small, deepest = len(self.sources) <= SMALL, 2 if len(self.sources) <= MEDIUM else 1
        namesake = f"{self.name.rpartition('.')[2]}.py"

        def is_likely(folder: str, name: str, depth: int) -> bool:
            if name == "__init__.py" and depth:
                name = f"{folder.rpartition('/')[2]}.py"
            return name == namesake or _LOADER_NAME.search(name) is not None

        return {
            f"{f}/{name}"
            for f, name, depth in self.sources
            if small or (depth <= deepest and is_likely(f, name, depth))
        }

    @cached_property
    def hot(self) -> set[str]:
        return {path for path in self.likely if self._runtime.source(path).opens_libraries}

    @cached_property
    def is_seen_to_open(self) -> bool:
        """False where only functions open libraries, and no statement outside a function leads to one of those."""
        waiting = [(path, set[str]()) for path in self.hot]
        named: set[tuple[str, str]] = set()
        for path, words in waiting:
            heat = Heat(self._runtime.source(path))
            for word in words:
                heat.add(word)
            if heat.acts_at_top_level():
                return True
            folder, name = path.split("/")[-2:]
            module = (folder if name == "__init__.py" else name[:-3]).encode("utf-8", "replace")
            for other in self.likely if heat.loaders else ():
                if other != path and (path, other) not in named and module in self._runtime.source(other).data:
                    named.add((path, other))
                    waiting.append((other, heat.loaders))
            if len(waiting) > SMALL:
                return True
        return False

    @property
    def may_open_at_import(self) -> bool:
        # A package with no extension module rests on what it opens, and the callers may be among the unread files.
        is_pure = not any(entry.module for entry in self.entries)
        return self.is_seen_to_open or (bool(self.hot) and is_pure and len(self.sources) > SMALL)

    def may_open(self, libraries: int) -> bool:
        """A wheel of bare libraries, like NVIDIA's, opens none of them. Nor does Python open Qt's many plugins."""
        if self.spec is None or not self.spec.locations:
            return False
        if libraries > _MANY_LIBRARIES:
            return self.loader_code
        return any(name != "__init__.py" for _, name, _ in self.sources) or any(map(bytes.strip, self._all_text()))

    @cached_property
    def loader_code(self) -> bool:
        """Whether any of its source loads a library. Reads it all, so this is for packages with a failing file."""
        return bool(self.hot) or any(map(opens_libraries, self._all_text()))

    def mentions(self, words: set[str]) -> set[str]:
        found: set[str] = set()
        for data in self._all_text():
            found.update([word for word in words - found if word.encode("utf-8", "replace") in data])
            if found == words:
                break
        return found

    def may_reach(self, stem: str) -> bool:
        """Works back from a file through the modules that name it outside a function. False if the trail ends."""
        if stem not in self._reachable:
            self._reachable[stem] = self._follow_trail(stem)
        return self._reachable[stem]

    def _follow_trail(self, stem: str) -> bool:
        trail, top = [stem], self.name.rpartition(".")[2]
        for word in trail:
            for module in self._naming(word):
                if module not in trail:
                    trail.append(module)
                if module == top or len(trail) > _LONGEST_TRAIL:
                    return True
        return False

    def _naming(self, word: str) -> Iterator[str]:
        encoded = word.encode("utf-8", "replace")
        for folder, name, depth in sorted(self.sources, key=lambda file: file[1] != "__init__.py"):
            source, is_package = self._runtime.source(f"{folder}/{name}"), name == "__init__.py"
            if encoded in source.data and (
                (is_package and not depth)
                or (source.opens_libraries and Heat(source, only=word).acts_at_top_level())
                or any(source.defined_name(number) is None for number in source.mentions(word))
            ):
                yield folder.rpartition("/")[2] if is_package else name[:-3]

    def _all_text(self) -> Iterator[bytes]:
        return (self._runtime.source(f"{folder}/{name}").data for folder, name, _ in self.sources)


def installed_units(runtime: Runtime) -> Iterator[str]:
    installation = runtime.installation
    interpreter, path = installation.interpreter, installation.path
    yield from path.mappings
    for entry in path.entries:
        if entry not in (interpreter.stdlib, interpreter.dynload):
            listing = installation.inventory.listing(entry)
            # Loose files beside a project's own packages are its scripts, which nobody imports.
            installed = entry in path.sites or any(name.endswith("-info") for name in listing.directories)
            if installed or entry in path.added_by:
                yield from _units_in(runtime, entry, "", with_modules=installed)


def _units_in(runtime: Runtime, folder: str, prefix: str, with_modules: bool) -> Iterator[str]:
    files, directories, _ = runtime.installation.inventory.listing(folder)
    names = [*directories, *(name[:-3] for name in files if with_modules and name.endswith(".py"))]
    for name in names:
        if name.isidentifier() and name not in _NOT_PRODUCT and not name.startswith("_"):
            spec = runtime.finder.find(prefix + name)
            if spec and spec.origin:
                yield spec.name
            elif spec and prefix.count(".") < 2 and name in directories:
                yield from _units_in(runtime, f"{folder}/{name}", f"{spec.name}.", with_modules=False)
