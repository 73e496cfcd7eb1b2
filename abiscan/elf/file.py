"""One shared object or executable, as its program headers describe it."""

from functools import cached_property

from abiscan.elf import dynamic as tag
from abiscan.elf.dynamic import Dynamic
from abiscan.elf.layout import PT_INTERP, PT_NOTE, Layout
from abiscan.elf.relocations import relocation_types
from abiscan.elf.symbols import Symbols
from abiscan.elf.versions import Versions

_NT_GNU_PROPERTY, _X86_ISA_1_NEEDED = 5, 0xC0008002
_LONGEST_NOTE = 4096


class ElfFile:
    """Raises ElfError on a malformed file. All but the notes is read here, so nothing fails later."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.dynamic = dynamic = Dynamic(layout)
        self.soname = dynamic.tag_text(tag.DT_SONAME)
        self.rpath = dynamic.tag_text(tag.DT_RPATH)
        self.runpath = dynamic.tag_text(tag.DT_RUNPATH)
        self.flags_1 = dynamic.tags.get(tag.DT_FLAGS_1, 0)
        self.dependencies = [
            (kind, dynamic.text(offset))
            for kind, offset in dynamic.entries
            if kind in (tag.DT_NEEDED, tag.DT_FILTER, tag.DT_AUXILIARY)
        ]
        self.versions = Versions(dynamic)
        self.symbols = Symbols(dynamic, self.versions)
        self.required = self.symbols.required()
        self.relocation_types = relocation_types(dynamic)

    @property
    def needed(self) -> list[str]:
        return [name for kind, name in self.dependencies if kind == tag.DT_NEEDED]

    @property
    def binds_now(self) -> bool:
        tags = self.dynamic.tags
        return bool(
            tag.DT_BIND_NOW in tags or tags.get(tag.DT_FLAGS, 0) & tag.DF_BIND_NOW or self.flags_1 & tag.DF_1_NOW
        )

    @cached_property
    def x86_levels(self) -> int:
        """The bits of the ISA-needed property: 1 is the baseline, 2 is x86-64-v2, and so on."""
        layout, align = self.layout, 8 if self.layout.wide else 4
        for segment in layout.segments:
            if segment.type == PT_NOTE and segment.align == align:
                words = layout.numbers("I", layout.blob.read(segment.offset, min(segment.file_size, _LONGEST_NOTE)))
                if len(words) < 4 or words[2] != _NT_GNU_PROPERTY:
                    continue
                at = 4
                while at + 2 < min(len(words), 4 + words[1] // 4):
                    if words[at] == _X86_ISA_1_NEEDED:
                        return words[at + 2]
                    at += 2 + -(-words[at + 1] // align) * align // 4
        return 0


def program_interpreter(layout: Layout) -> str | None:
    segment = layout.segment(PT_INTERP)
    if segment is None:
        return None
    return (
        layout.blob.read(segment.offset, min(segment.file_size, 4096))
        .split(b"\0")[0]
        .decode("utf-8", "surrogateescape")
    )
