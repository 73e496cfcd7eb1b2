"""A file's string constants, which the checks search.

Every module's `.rodata` is looked up here by hand: importing pyelftools alone takes longer than all of those searches.
Section headers: https://refspecs.linuxfoundation.org/elf/gabi4+/ch4.sheader.html
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from abiscan.elf.blob import find_all
from abiscan.elf.layout import MAX_TABLE_BYTES, PF_W, ElfError, Layout

_KEPT_BYTES = 2 << 20  # more than this is searched a piece at a time: a GPU library has hundreds of megabytes
_PIECE_BYTES = 256 << 10
_OVERLAP_BYTES = 512  # longer than any text that is searched for
_MOST_NAME_BYTES = 64 << 10


class Extent(NamedTuple):
    """A range of the file, as a section header gives it."""

    address: int  # sh_addr: where it lies in memory
    offset: int  # sh_offset: where it lies in the file
    size: int  # sh_size


class Constants:
    """The read-only data of one file. A read can raise OSError."""

    def __init__(self, layout: Layout) -> None:
        self._blob, self._extents = layout.blob, _read_only_data(layout)
        self.size = sum(extent.size for extent in self._extents)

    def __contains__(self, text: bytes) -> bool:
        return any(text in piece for _, piece in self._pieces())

    def near(self, text: bytes) -> bytes:
        """Return the pieces that hold some text, so that a large file is read once for many searches."""
        return b"\0".join([piece for _, piece in self._pieces() if text in piece])

    def addresses(self, text: bytes) -> Iterator[int]:
        """Yield the address of each copy of some text."""
        for address, piece in self._pieces():
            is_whole = self.size <= _KEPT_BYTES
            yield from (address + at for at in find_all(piece, text) if is_whole or at < _PIECE_BYTES)

    @cached_property
    def whole(self) -> bytes:
        if self.size > MAX_TABLE_BYTES:
            raise ElfError(f"its constants are larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
        return b"\0".join([data for _, data in self._kept])

    @cached_property
    def _kept(self) -> list[tuple[int, bytes]]:
        return [(extent.address, self._blob.read(extent.offset, extent.size)) for extent in self._extents]

    def _pieces(self) -> Iterator[tuple[int, bytes]]:
        if self.size <= _KEPT_BYTES:
            yield from self._kept
            return
        for address, offset, size in self._extents:
            for start in range(0, size, _PIECE_BYTES):
                yield address + start, self._blob.read(offset + start, min(_PIECE_BYTES + _OVERLAP_BYTES, size - start))


def _read_only_data(layout: Layout) -> list[Extent]:
    """Return `.rodata` if the section headers name it, and else every segment that could hold it."""
    segments, bytes_left = [], layout.blob.size  # crafted segments may all cover the same bytes
    for segment in layout.loads:
        if not segment.flags & PF_W and (size := min(segment.file_size, bytes_left)):
            segments.append(Extent(segment.address, segment.offset, size))
            bytes_left -= size
    try:
        section = _rodata_section(layout)
    except ElfError:
        return segments  # the loader never reads section headers, so they may be anything
    if section and any(0 <= section.offset - each.offset <= each.size - section.size for each in segments):
        return [section]
    return segments


def _rodata_section(layout: Layout) -> Extent | None:
    header = layout.header
    entry_size = 64 if layout.wide else 40
    table = layout.blob.read(header.sections_offset, entry_size * header.section_count)

    def extent(index: int) -> Extent:
        before = 16 if layout.wide else 12  # sh_name, sh_type and sh_flags
        return Extent._make(layout.unpack(f"3{layout.word}", table, entry_size * index + before))

    names_section = extent(header.section_names_index)
    names = layout.blob.read(names_section.offset, min(names_section.size, _MOST_NAME_BYTES))
    for index, name in enumerate(layout.numbers("I", table)[:: entry_size // 4]):  # sh_name
        if names.startswith(b".rodata\0", name):
            return extent(index)
    return None
