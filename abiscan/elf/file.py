"""One shared object or executable, as its program headers describe it."""

from collections.abc import Sequence
from functools import cached_property

from abiscan.elf import dynamic as tag
from abiscan.elf.dynamic import Dynamic
from abiscan.elf.layout import PT_INTERP, PT_NOTE, Layout
from abiscan.elf.relocations import relocation_types
from abiscan.elf.symbols import Symbols
from abiscan.elf.versions import Versions

# The loader reads this note of every library, so it is read by hand rather than with pyelftools.
# https://gitlab.com/x86-psABIs/Linux-ABI, "Program Property"
_NT_GNU_PROPERTY_TYPE_0 = 5
_GNU_PROPERTY_X86_ISA_1_NEEDED = 0xC0008002
_LONGEST_NOTE = _LONGEST_PATH = 4096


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
                if (levels := _needed_levels(words, align)) is not None:
                    return levels
        return 0


def _needed_levels(note: Sequence[int], align: int) -> int | None:
    """Find the ISA-needed property in a note, which is given as 32-bit words."""
    if len(note) < 4:
        return None
    _, size, kind, _ = note[:4]  # n_namesz, n_descsz, n_type, "GNU"
    properties = note[4 : 4 + size // 4] if kind == _NT_GNU_PROPERTY_TYPE_0 else ()
    while len(properties) >= 3:
        kind, size, data = properties[:3]  # pr_type, pr_datasz, pr_data
        if kind == _GNU_PROPERTY_X86_ISA_1_NEEDED:
            return data
        padded_size = size + -size % align
        properties = properties[2 + padded_size // 4 :]
    return None


def program_interpreter(layout: Layout) -> str | None:
    """Return the path of the loader that an executable asks for."""
    segment = layout.segment(PT_INTERP)
    if segment is None:
        return None
    path = layout.blob.read(segment.offset, min(segment.file_size, _LONGEST_PATH)).partition(b"\0")[0]
    return path.decode("utf-8", "surrogateescape")
