"""Where a file keeps its string constants and its code."""

from abiscan.elf.layout import MAX_TABLE_BYTES, PF_W, PF_X, ElfError, Layout, Segment


def read_only_data(layout: Layout) -> list[Segment]:
    """`.rodata` if the section headers name it; else every segment that could hold it."""
    try:
        size, (count, names_index) = 64 if layout.wide else 40, layout.section_counts
        table = layout.blob.read(layout.sections_at, size * count)
        sections = [layout.unpack(f"II4{layout.word}", table, size * number) for number in range(count)]
        names = layout.blob.read(sections[names_index][4], min(sections[names_index][5], 1 << 16))
        for name, _, _, address, offset, length in sections:
            if names.startswith(b".rodata\0", name):
                return [Segment(0, 0, offset, address, address, min(length, MAX_TABLE_BYTES), length, 1)]
    except (ElfError, IndexError):
        pass
    return [segment for segment in layout.loads if not segment.flags & PF_W and segment.file_size <= MAX_TABLE_BYTES]


def code(layout: Layout) -> list[Segment]:
    return [segment for segment in layout.loads if segment.flags & PF_X and segment.file_size <= MAX_TABLE_BYTES]
