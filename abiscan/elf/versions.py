"""Symbol versions: the nodes that an object needs, and those that it defines.

https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
"""

from typing import NamedTuple

from abiscan.elf.dynamic import DT_VERDEF, DT_VERNEED, Dynamic
from abiscan.elf.layout import ElfError

VER_FLG_BASE, VER_FLG_WEAK = 1, 2
MAX_VERSIONS = 0x7FFF
_FIRST_READ = 2048
_HIDDEN = 0x8000  # a flag in a version's index
_LONGEST_NAME = 4096

# Each record's format, with the fields that are read. An offset counts from the record that holds it.
_VERNEED = "4xIII"  # vn_file: the library; vn_aux: offset of its first version; vn_next: offset of the next library
_VERNAUX = "4xHHII"  # vna_flags; vna_other: the index; vna_name; vna_next: offset of the next version
_VERDEF = "2xHH6xII"  # vd_flags; vd_ndx: the index; vd_aux: offset of its name; vd_next: offset of the next version
_VERDAUX = "I"  # vda_name
_LONGEST_RECORD = 20


class VersionNeed(NamedTuple):
    library: str
    name: str
    weak: bool
    number: int


class Versions:
    def __init__(self, dynamic: Dynamic) -> None:
        self._dynamic = dynamic
        self.needs: list[VersionNeed] = []
        self.defined: set[str] | None = None  # None without DT_VERDEF
        self.by_index: dict[int, str] = {}  # with and without the hidden bit
        if DT_VERNEED in dynamic.tags:
            self._read_needs(dynamic.tags[DT_VERNEED])
        if DT_VERDEF in dynamic.tags:
            self._read_definitions(dynamic.tags[DT_VERDEF])

    def _open(self, address: int) -> None:
        self._address, self._asked, self._table = address, 0, b""

    def _record(self, fields: str, offset: int) -> tuple[int, ...]:
        if offset + _LONGEST_RECORD > self._asked:  # no tag gives the table's size
            self._asked = 2 * offset + _FIRST_READ
            self._table = self._dynamic.layout.read(self._address, self._asked)
        return self._dynamic.layout.unpack(fields, self._table, offset)

    def _read_needs(self, address: int) -> None:
        self._open(address)
        text, need = self._dynamic.text, 0
        while True:
            file, first, next_need = self._record(_VERNEED, need)
            library, node = text(file), need + first
            while True:
                flags, index, name, next_node = self._record(_VERNAUX, node)
                version = self.by_index[index & ~_HIDDEN] = self.by_index[index | _HIDDEN] = text(name)
                self.needs.append(VersionNeed(library, version, bool(flags & VER_FLG_WEAK), index & ~_HIDDEN))
                if len(self.needs) > MAX_VERSIONS or len(version) > _LONGEST_NAME:
                    raise ElfError("the version table is damaged")
                if not next_node:
                    break
                node += next_node
            if not next_need:
                return
            need += next_need

    def _read_definitions(self, address: int) -> None:
        self._open(address)
        self.defined, node = set(), 0
        for _ in range(MAX_VERSIONS):
            flags, index, first, next_node = self._record(_VERDEF, node)
            version = self._dynamic.text(self._record(_VERDAUX, node + first)[0])
            if len(version) > _LONGEST_NAME:
                break
            self.defined.add(version)
            if not flags & VER_FLG_BASE:
                self.by_index[index & ~_HIDDEN] = self.by_index[index | _HIDDEN] = version
            if not next_node:
                return
            node += next_node
        raise ElfError("the version table is damaged")
