"""The dynamic section: its tags and its string table.

https://refspecs.linuxfoundation.org/elf/gabi4+/ch5.dynamic.html#dynamic_section
"""

from collections.abc import Sequence

from abiscan.elf.layout import PT_DYNAMIC, ElfError, Layout

DT_NULL = 0  # ends the section
DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 14, 15, 29  # offsets in the string table
DT_AUXILIARY, DT_FILTER = 0x7FFFFFFD, 0x7FFFFFFF  # likewise: libraries that are asked for symbols before this one
DT_STRTAB, DT_STRSZ = 5, 10  # the string table's address and size
DT_SYMTAB, DT_HASH, DT_GNU_HASH = 6, 4, 0x6FFFFEF5  # the addresses of the symbols and their hash tables
DT_VERSYM, DT_VERDEF, DT_VERNEED = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE  # the addresses of the version tables
DT_RELA, DT_RELASZ, DT_RELACOUNT = 7, 8, 0x6FFFFFF9  # relocations with addends: address, size, how many are relative
DT_REL, DT_RELSZ, DT_RELCOUNT = 17, 18, 0x6FFFFFFA  # the same for those without
DT_JMPREL, DT_PLTRELSZ, DT_PLTREL = 23, 2, 20  # the PLT's relocations: address, size, and DT_REL or DT_RELA
DT_RELR = 36  # the address of packed relative relocations
DT_INIT_ARRAY, DT_INIT_ARRAYSZ = 25, 27  # the constructors: address and size
DT_BIND_NOW, DT_FLAGS, DT_FLAGS_1 = 24, 30, 0x6FFFFFFB
DT_SYMBOLIC = 16  # the file is searched for its own symbols first
DF_SYMBOLIC, DF_BIND_NOW = 2, 8  # in DT_FLAGS
DF_1_NOW, DF_1_NOOPEN, DF_1_NODEFLIB, DF_1_PIE = 1, 0x40, 0x800, 0x8000000  # in DT_FLAGS_1

MAX_DYNAMIC_BYTES = 64 << 10
MAX_NAME_BYTES = 256 << 10


class Dynamic:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        segment = layout.segment(PT_DYNAMIC)
        if segment is None or not segment.file_size:
            raise ElfError("object file has no dynamic section")
        data = layout.read(segment.address, min(segment.file_size, MAX_DYNAMIC_BYTES))
        words = list(layout.numbers(layout.word, data))
        tags, values = words[0::2], words[1::2]  # d_tag, d_val
        if DT_NULL in tags:
            del tags[tags.index(DT_NULL) :]
        elif segment.file_size > MAX_DYNAMIC_BYTES:
            raise ElfError(f"the dynamic section is larger than the limit of {MAX_DYNAMIC_BYTES >> 10} KiB")
        self.entries = list(zip(tags, values, strict=False))
        self.tags = dict(self.entries)
        if DT_STRTAB not in self.tags:
            raise ElfError("the dynamic section has no string table")
        self.strings = layout.read(self.tags[DT_STRTAB], self.tags.get(DT_STRSZ, MAX_NAME_BYTES))

    def text(self, offset: int) -> str:
        """Return the string at an offset in the string table."""
        end = self.strings.find(0, offset, offset + MAX_NAME_BYTES)
        if end < 0:
            raise ElfError("a name lies outside the string table")
        return self.strings[offset:end].decode("utf-8", "surrogateescape")

    def tag_text(self, tag: int) -> str | None:
        """Return the string that a tag names, if the file has that tag."""
        return self.text(self.tags[tag]) if tag in self.tags else None

    def names(self, offsets: Sequence[int]) -> list[bytes]:
        """Return the strings at many offsets, undecoded."""
        strings, end = self.strings, self.strings.index
        try:
            if len(offsets) * len(strings) > 1 << 28:
                # Linkers let names share their tails, but a crafted table could multiply into gigabytes.
                ends = [end(0, offset, offset + MAX_NAME_BYTES) for offset in offsets]
                if sum(ends) - sum(offsets) > 16 * len(strings):
                    raise ValueError
            return [strings[offset : end(0, offset)] for offset in offsets]
        except ValueError:
            raise ElfError("a name lies outside the string table") from None
