"""ld.so.cache, in the format of glibc 2.2 and later, alone or after the old one."""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

_OLD_MAGIC, _MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
_HEADER_SIZE, _ENTRY_SIZE, _LONGEST_PATH = 48, 24, 4096
_EXTENSION_MAGIC, _HWCAPS_SECTION, _HWCAPS_BIT = 0xEAA42174, 1, 1 << 62
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


class _Entry(NamedTuple):
    path_at: int
    hwcap: int


class LdCache:
    """The entries of one cache for one ABI. A cache that is absent or damaged is empty, as it is to the loader.

    glibc: _dl_load_cache_lookup (dl-cache.c), with the layout in sysdeps/generic/dl-cache.h.
    """

    def __init__(self, data: bytes, order: str, flags: int | None) -> None:
        self._entries: dict[str, list[_Entry]] = {}
        self._data, self._order = data, order
        try:
            if data.startswith(_OLD_MAGIC):
                old_size = 16 + 12 * struct.unpack_from(order + "I", data, 12)[0]
                self._data = data = data[old_size + -old_size % 8 :]
            if not data.startswith(_MAGIC):
                return
            table = data[_HEADER_SIZE : _HEADER_SIZE + _ENTRY_SIZE * struct.unpack_from(order + "I", data, 20)[0]]
            for kind, name_at, path_at, hwcap in struct.iter_unpack(order + "III4xQ", table):
                if flags in (kind, None):
                    self._entries.setdefault(_key(self._text(name_at)), []).append(_Entry(path_at, hwcap))
        except struct.error:
            self._entries.clear()

    def names(self) -> list[str]:
        return list(self._entries)

    def has_variants(self, name: str) -> bool:
        """Say whether a name has entries for particular processors."""
        return any(entry.hwcap for entry in self._entries.get(_key(name), ()))

    def lookup(self, name: str, hwcaps: Sequence[str] = ()) -> str | None:
        """Return the one path that the loader tries, given the usable glibc-hwcaps subdirectories, best first.

        glibc: search_cache (dl-cache.c).
        """
        entries = self._entries.get(_key(name), ())
        for wanted in hwcaps:
            for entry in entries:
                if entry.hwcap & _HWCAPS_BIT and self._hwcaps_name(entry.hwcap & 0xFFFFFFFF) == wanted:
                    return self._text(entry.path_at)
        return next((self._text(entry.path_at) for entry in entries if not entry.hwcap & _HWCAPS_BIT), None)

    def _hwcaps_name(self, number: int) -> str | None:
        """Read a subdirectory's name from the cache's extension. glibc: cache_extension_load (dl-cache.h)."""

        def words(count: int, at: int) -> tuple[int, ...]:
            return struct.unpack_from(f"{self._order}{count}I", self._data, at)

        try:
            (start,) = words(1, 32)
            magic, sections = words(2, start)
            if magic != _EXTENSION_MAGIC:
                return None
            for section in range(min(sections, 16)):
                kind, _, at, size = words(4, start + 8 + 16 * section)
                if kind == _HWCAPS_SECTION and 4 * number < size:
                    return self._text(words(1, at + 4 * number)[0])
        except struct.error:
            pass
        return None

    def _text(self, at: int) -> str:
        return self._data[at : max(self._data.find(0, at, at + _LONGEST_PATH), at)].decode("utf-8", "surrogateescape")


def _key(name: str) -> str:
    """Drop leading zeros, since runs of digits compare as numbers. glibc: _dl_cache_libcmp (dl-cache.c)."""
    return _LEADING_ZEROS.sub("", name) if "0" in name else name
