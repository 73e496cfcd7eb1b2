"""The relocations that name a symbol or a thread-local block, in the order that the loader applies them.

An entry is the words r_offset, r_info (the symbol's index and the type) and, in a RELA table, r_addend.
https://refspecs.linuxfoundation.org/elf/gabi4+/ch4.reloc.html
"""

from collections.abc import Container, Iterator
from itertools import compress, repeat
from typing import NamedTuple

from abiscan.elf import dynamic as tag
from abiscan.elf.dynamic import Dynamic

RELA_BYTES = 24  # in a 64-bit file
_REL_WORDS, _RELA_WORDS = 2, 3

Slot = tuple[int, bool]  # the symbol whose address a word receives, and whether the word is the PLT's


class Relocation(NamedTuple):
    type: int  # ELF_R_TYPE(r_info)
    symbol: int  # ELF_R_SYM(r_info)
    in_plt: bool  # it is in DT_JMPREL, so it may be bound lazily


def _tables(dynamic: Dynamic) -> Iterator[tuple[bytes, int, bool]]:
    """Yield each table's bytes, its words per entry, and whether it is the PLT's.

    Relative relocations come first, are most of a table, and are not read.
    """
    tags, word = dynamic.tags, 8 if dynamic.layout.wide else 4
    for start, size, relative, words in (
        (tag.DT_REL, tag.DT_RELSZ, tag.DT_RELCOUNT, _REL_WORDS),
        (tag.DT_RELA, tag.DT_RELASZ, tag.DT_RELACOUNT, _RELA_WORDS),
        (
            tag.DT_JMPREL,
            tag.DT_PLTRELSZ,
            tag.DT_NULL,
            _REL_WORDS if tags.get(tag.DT_PLTREL) == tag.DT_REL else _RELA_WORDS,
        ),
    ):
        skipped = tags.get(relative, 0) * words * word
        if start in tags and tags.get(size, 0) > skipped:
            yield dynamic.layout.read(tags[start] + skipped, tags[size] - skipped), words, start == tag.DT_JMPREL


def relocations(dynamic: Dynamic, types: Container[int | None] | None = None) -> list[Relocation]:
    """Return the relocations, or those of some types."""
    layout = dynamic.layout
    shift, mask = (32, 0xFFFFFFFF) if layout.wide else (8, 0xFF)
    return [
        Relocation(info & mask, info >> shift, in_plt)
        for data, words, in_plt in _tables(dynamic)
        for info in layout.numbers(layout.word, data)[1::words]
        if types is None or info & mask in types
    ]


def relocated_symbols(dynamic: Dynamic) -> set[int]:
    """Return the index of each symbol that a relocation names."""
    layout = dynamic.layout
    shift = 32 if layout.wide else 8
    return {
        info >> shift for data, words, _ in _tables(dynamic) for info in layout.numbers(layout.word, data)[1::words]
    }


def symbol_slots(dynamic: Dynamic) -> dict[int, Slot]:
    """Map the address of each word of a 64-bit little-endian file that a symbol's address is written to."""
    layout, slots = dynamic.layout, dict[int, Slot]()
    for data, words, in_plt in _tables(dynamic):
        offsets, symbols = layout.numbers("Q", data)[::words], layout.numbers("I", data)[3 :: 2 * words]
        slots.update(compress(zip(offsets, zip(symbols, repeat(in_plt)), strict=False), symbols))
    return slots


def relocation_types(dynamic: Dynamic) -> set[int]:
    """Return the types that occur. Only the bytes of r_info that hold the type are looked at."""
    layout = dynamic.layout
    word, little = 8 if layout.wide else 4, layout.order == "<"
    types: set[int] = set()
    for data, words, _ in _tables(dynamic):
        low_byte = word if little else 2 * word - 1
        column = data[low_byte :: word * words]
        if layout.wide and data[low_byte + (1 if little else -1) :: word * words].strip(b"\0"):
            types.update(layout.numbers("I", data)[2 if little else 3 :: 2 * words])  # types above 255
            continue
        while column:  # a table has a handful of types, and this takes one pass for each
            types.add(column[0])
            column = column.translate(None, column[:1])
    return types
