"""The dynamic section: its tags and its string table."""

from collections.abc import Sequence

from abiscan.elf.layout import PT_DYNAMIC, ElfError, Layout

DT_NEEDED, DT_PLTRELSZ, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_STRSZ = 1, 2, 4, 5, 6, 7, 8, 10
DT_SONAME, DT_RPATH, DT_REL, DT_RELSZ, DT_PLTREL, DT_JMPREL, DT_BIND_NOW = 14, 15, 17, 18, 20, 23, 24
DT_RUNPATH, DT_FLAGS, DT_RELR = 29, 30, 36
DT_GNU_HASH, DT_VERSYM, DT_RELACOUNT, DT_RELCOUNT = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFF9, 0x6FFFFFFA
DT_FLAGS_1, DT_VERDEF, DT_VERNEED = 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE
DT_AUXILIARY, DT_FILTER = 0x7FFFFFFD, 0x7FFFFFFF
DF_BIND_NOW = 8
DF_1_NOW, DF_1_NOOPEN, DF_1_NODEFLIB, DF_1_PIE = 1, 0x40, 0x800, 0x8000000

MAX_DYNAMIC_BYTES = 64 << 10
MAX_NAME_BYTES = 256 << 10


class Dynamic:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        segment = layout.segment(PT_DYNAMIC)
        if segment is None or not segment.file_size:
            raise ElfError("object file has no dynamic section")
        words = list(
            layout.numbers(layout.word, layout.read(segment.address, min(segment.file_size, MAX_DYNAMIC_BYTES)))
        )
        tags = words[0::2]
        if 0 in tags:
            del tags[tags.index(0) :]
        elif segment.file_size > MAX_DYNAMIC_BYTES:
            raise ElfError(f"the dynamic section is larger than the limit of {MAX_DYNAMIC_BYTES >> 10} KiB")
        self.entries = list(zip(tags, words[1::2], strict=False))
        self.tags = dict(self.entries)
        if DT_STRTAB not in self.tags:
            raise ElfError("the dynamic section has no string table")
        self.strings = layout.read(self.tags[DT_STRTAB], self.tags.get(DT_STRSZ, MAX_NAME_BYTES))

    def text(self, offset: int) -> str:
        end = self.strings.find(0, offset, offset + MAX_NAME_BYTES)
        if end < 0:
            raise ElfError("a name lies outside the string table")
        return self.strings[offset:end].decode("utf-8", "surrogateescape")

    def tag_text(self, tag: int) -> str | None:
        return self.text(self.tags[tag]) if tag in self.tags else None

    def names(self, offsets: Sequence[int]) -> list[bytes]:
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
