"""The dynamic symbol table, read in bulk: one slice per column instead of one record per symbol."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from abiscan.elf.dynamic import DT_GNU_HASH, DT_HASH, DT_SYMTAB, DT_VERSYM, Dynamic
from abiscan.elf.hashing import GnuTable, Hashes, SysvTable
from abiscan.elf.layout import ElfError
from abiscan.elf.relocations import relocations
from abiscan.elf.versions import Versions

STB_LOCAL, STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 0, 1, 2, 10
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_COMMON, STT_TLS, STT_GNU_IFUNC = 0, 1, 2, 5, 6, 10
STV_INTERNAL, STV_HIDDEN = 1, 2
SHN_ABS = 0xFFF1
VERSION_HIDDEN = 0x8000

Reference = tuple[bytes, str | None]  # a symbol's name, and the version that is asked for

_ZEROS = re.compile(rb"\0+")


class Symbols:
    """Columns indexed by symbol number: `infos`, `others`, `sections`, `values` and `version_indexes`."""

    def __init__(self, dynamic: Dynamic, versions: Versions) -> None:
        layout, tags = dynamic.layout, dynamic.tags
        self._dynamic, self._versions = dynamic, versions
        self._table: GnuTable | SysvTable | None = None
        if DT_GNU_HASH in tags:
            self._table = GnuTable(dynamic, tags[DT_GNU_HASH])
        elif DT_HASH in tags:
            self._table = SysvTable(dynamic, tags[DT_HASH], lambda: dynamic.names(self._offsets))
        count = self._table.count if self._table else None
        if count is None:
            count = 1 + max((relocation.symbol for relocation in relocations(dynamic)), default=0)
        size, info = (24, 4) if layout.wide else (16, 12)
        data = layout.read(tags.get(DT_SYMTAB, -1), count * size)
        self.count, self._data, self._size, self._info = count, data, size, info
        self._offsets = layout.numbers("I", data)[:: size // 4]
        self.infos, self.others = data[info::size], data[info + 1 :: size]
        self.sections = layout.numbers("H", data)[info // 2 + 1 :: size // 2]
        self.values = layout.numbers(layout.word, data)[1 :: 3 if layout.wide else 4]
        self.version_indexes: Sequence[int] | None = None
        if DT_VERSYM in tags and (versions.needs or versions.defined):
            self.version_indexes = layout.numbers("H", layout.read(tags[DT_VERSYM], 2 * count))
        if len(data) != count * size or (self.version_indexes is not None and len(self.version_indexes) != count):
            raise ElfError("the symbol table is cut short")

    @property
    def hashed(self) -> bool:
        return self._table is not None

    @cached_property
    def undefined(self) -> list[int]:
        """The indexes of the symbols that the loader would look up in other objects."""
        sections, others, infos = self.sections, self.others, self.infos
        low_bytes = self._data[self._info + (2 if self._dynamic.layout.order == "<" else 3) :: self._size]
        return [
            index
            for run in _ZEROS.finditer(low_bytes, 1)
            for index in range(*run.span())
            if not sections[index] and infos[index] > 15 and others[index] & 3 not in (STV_INTERNAL, STV_HIDDEN)
        ]

    @cached_property
    def required(self) -> frozenset[Reference]:
        """The undefined symbols that are not weak."""
        infos = self.infos
        return frozenset(self.references([index for index in self.undefined if infos[index] >> 4 != STB_WEAK]))

    def references(self, indexes: Sequence[int]) -> list[Reference]:
        offsets, table, version = self._offsets, self.version_indexes, self._versions.by_index.get
        names = self._dynamic.names([offsets[index] for index in indexes])
        if table is None:
            return [(name, None) for name in names]
        return list(zip(names, [version(table[index] & 0x7FFF) for index in indexes], strict=True))

    def find(self, references: Iterable[Reference], hashes: Hashes) -> list[tuple[Reference, int]]:
        """Each reference with the index of every hashed symbol of that name, whatever its version and kind."""
        return self._table.find(references, self._offsets, hashes) if self._table else []

    def exports(self, containing: bytes = b"") -> list[Reference]:
        """The defined symbols that other objects can see, or those of them whose name holds some text."""
        if containing not in self._dynamic.strings:
            return []
        sections, infos = self.sections, self.infos
        defined = [index for index in range(self.count) if sections[index] and infos[index] >> 4 != STB_LOCAL]
        return [reference for reference in self.references(defined) if containing in reference[0]]
