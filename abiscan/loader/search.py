"""Where the loader looks for a library, in order."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from abiscan.data.machines import machine
from abiscan.elf.dynamic import DF_1_NODEFLIB
from abiscan.elf.layout import Layout
from abiscan.loader.cache import LdCache
from abiscan.loader.cpu import Cpu
from abiscan.loader.libc import Libc
from abiscan.loader.library import ABSENT, Effect, Library, Refusal, Shelf
from abiscan.loader.objects import Attempt, Loaded, Place
from abiscan.roots.base import System

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB|PLATFORM)\b|\{(ORIGIN|LIB|PLATFORM)\})", re.ASCII)
_MUSL_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN\}")
_FINAL = (Effect.FATAL, Effect.TRUNCATED)
_BY_PATH, _BY_CACHE = Place("path"), Place("ld.so.cache")


class Found(NamedTuple):
    library: Library
    path: str
    place: Place


class Search:
    """Finds libraries by name, for one executable and one set of variables."""

    def __init__(self, system: System, libc: Libc, shelf: Shelf, executable: Layout, executable_path: str) -> None:
        self._system, self._libc, self._shelf, self._layout = system, libc, shelf, executable
        self.cpu = Cpu(executable.machine_name, system.image is None)
        self._lists: dict[tuple[str, str, str], tuple[tuple[str, str], ...]] = {}
        self._variants: dict[str, list[str]] = {}
        value = system.variables.get("LD_LIBRARY_PATH", "")
        entries = self._split(value, executable_path.rpartition("/")[0], "LD_LIBRARY_PATH")
        self.library_path = tuple(Place("LD_LIBRARY_PATH", directory, "", entry) for directory, entry in entries)
        self._default = tuple(Place("default", directory) for directory in libc.directories)

    @cached_property
    def cache(self) -> LdCache:
        """Read ld.so.cache. musl has none."""
        try:
            data = b"" if self._libc.musl else self._system.root.read(self._libc.cache)
        except OSError:
            data = b""
        return LdCache(data, self._layout.order, machine(self._layout.machine_name).cache_flags)

    def read_paths(self, loaded: Loaded, above: tuple[tuple[Place, ...], ...]) -> None:
        """Give a new object its own search lists, on top of those that it inherits.

        glibc: decompose_rpath and _dl_map_object (dl-load.c), where only RPATH is inherited. musl: load_library.
        """
        elf = loaded.library.elf
        rule, text = ("RPATH", elf.rpath) if elf.runpath is None else ("RUNPATH", elf.runpath)
        loaded.inherited = above
        if text:
            own = tuple(
                [Place(rule, folder, loaded.path, entry) for folder, entry in self._split(text, loaded.origin, rule)]
            )
            if rule == "RPATH" or self._libc.musl:
                loaded.inherited = (own, *above)
            else:
                loaded.runpath = own

    def find(self, name: str, requester: Loaded) -> Found | list[Attempt]:
        """Return the file that answers to a name, or else every attempt, of which the last may be fatal.

        glibc: open_path (dl-load.c). musl: path_open.
        """
        attempts: list[Attempt] = []
        for candidates in self._candidates(name, requester):
            for place, path in candidates:
                result = self._shelf.get(path)
                if isinstance(result, Library):
                    return Found(result, path, place)
                attempts.append(Attempt(place, path, result))
                if result.effect in _FINAL:
                    return attempts
                is_relative = place.entry[:1] not in "/$"
                if result.effect is Effect.ENDS_LIST or (is_relative and self._is_file(place, result)):
                    break
        return attempts

    def expand(self, text: str, origin: str) -> str:
        """Replace $ORIGIN, $LIB and $PLATFORM. glibc: _dl_dst_substitute (dl-load.c)."""
        if "$" not in text or self._libc.musl:
            return text
        values = {"ORIGIN": lambda: origin, "LIB": lambda: self._libc.lib_token, "PLATFORM": self._platform}
        return _TOKEN.sub(lambda match: values[match[1] or match[2]](), text)

    def _candidates(self, name: str, requester: Loaded) -> Iterator[Iterable[tuple[Place, str]]]:
        """Yield the paths to try, one list for each step of the search.

        glibc: _dl_map_object (dl-load.c). musl: load_library.
        """
        elf = requester.library.elf
        if "/" in name:
            yield [(_BY_PATH, self._system.absolute(name))]
            return
        if self._libc.musl:
            steps = (self.library_path, *requester.inherited)
        elif elf.runpath is None:
            steps = (*requester.inherited, self.library_path)
        else:
            steps = (self.library_path, requester.runpath)
        for places in steps:
            if places:
                yield self._paths(places, name)
        defaults = self._libc.musl or not elf.flags_1 & DF_1_NODEFLIB
        if not self._libc.musl:
            cached = self.cache.lookup(name, self.cpu.hwcaps if self.cache.has_variants(name) else ())
            if cached and (defaults or not cached.startswith(tuple(f"{folder}/" for folder in self._libc.directories))):
                yield [(_BY_CACHE, self._system.absolute(cached))]
        if defaults:
            yield self._paths(self._default, name)

    def _paths(self, places: tuple[Place, ...], name: str) -> Iterator[tuple[Place, str]]:
        for place in places:
            for folder in self._variants.get(place.directory) or self._with_variants(place.directory):
                yield place, f"{folder}/{name}"

    def _is_file(self, relative: Place, refusal: Refusal) -> bool:
        """Say whether a relative entry names a file, on which an older open_path gives up the list."""
        return refusal is ABSENT and self._libc.glibc_before(39) and self._system.root.is_file(relative.directory)

    def _split(self, text: str, origin: str, rule: str) -> tuple[tuple[str, str], ...]:
        """Split a search list into each entry's directory and the entry as written."""
        key = (text, origin, rule)
        if key not in self._lists:
            split = _split_for_musl if self._libc.musl else self._split_for_glibc
            self._lists[key] = tuple(
                (self._system.absolute(folder).rstrip("/"), entry) for folder, entry in split(text, origin, rule)
            )
        return self._lists[key]

    def _split_for_glibc(self, text: str, origin: str, rule: str) -> list[tuple[str, str]]:
        """Split and expand a list, keeping empty entries. glibc: fillin_rpath and _dl_init_paths (dl-load.c)."""
        if not text:
            return []
        separators = "[:;]" if rule == "LD_LIBRARY_PATH" else ":"
        return [(self.expand(entry, origin), entry) for entry in re.split(separators, text)]

    def _platform(self) -> str:
        return self.cpu.platform(self._libc.glibc_from(26))

    def _with_variants(self, directory: str) -> list[str]:
        """List the subdirectories for this processor that exist, and then the directory itself.

        glibc: _dl_important_hwcaps (dl-hwcaps.c).
        """
        found = self._variants.get(directory)
        if found is None:
            found = self._variants[directory] = []
            if self._libc.glibc_from(33) and self._system.root.is_dir(f"{directory}/glibc-hwcaps"):
                found += [f"{directory}/glibc-hwcaps/{name}" for name in self.cpu.hwcaps]
            found += self._legacy_variants(directory, self._legacy_names)
        return found

    @cached_property
    def _legacy_names(self) -> list[str]:
        if not self._libc.glibc_before(37):
            return []
        return list(dict.fromkeys(["tls", self._platform(), self._layout.machine_name]))

    def _legacy_variants(self, directory: str, names: list[str]) -> Iterator[str]:
        for number, name in enumerate(names, 1):
            if self._system.root.is_dir(f"{directory}/{name}"):
                yield from self._legacy_variants(f"{directory}/{name}", names[number:])
        yield directory


def _split_for_musl(text: str, origin: str, rule: str) -> list[tuple[str, str]]:
    """Split and expand a list, which any token but $ORIGIN voids. musl: path_open and fixup_rpath."""
    entries = [entry for entry in re.split("[:\n]", text) if entry]
    if rule == "LD_LIBRARY_PATH":
        return [(entry, entry) for entry in entries]
    if "$" in _MUSL_ORIGIN.sub("", text):
        return []
    return [(_MUSL_ORIGIN.sub(lambda _: origin, entry), entry) for entry in entries]
