"""The relocations that name a symbol or a thread-local block, in the order that the loader applies them."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from abiscan.elf import dynamic as tag
from abiscan.elf.dynamic import Dynamic


class Relocation(NamedTuple):
    type: int
    symbol: int
    in_plt: bool


def _tables(dynamic: Dynamic) -> Iterator[tuple[bytes, int, bool]]:
    """Each table's bytes and words per entry. Relative relocations come first, are most of it, and are not read."""
    tags, word = dynamic.tags, 8 if dynamic.layout.wide else 4
    for start, size, relative, words in (
        (tag.DT_REL, tag.DT_RELSZ, tag.DT_RELCOUNT, 2),
        (tag.DT_RELA, tag.DT_RELASZ, tag.DT_RELACOUNT, 3),
        (tag.DT_JMPREL, tag.DT_PLTRELSZ, 0, 2 if tags.get(tag.DT_PLTREL) == tag.DT_REL else 3),
    ):
        skipped = tags.get(relative, 0) * words * word
        if start in tags and tags.get(size, 0) > skipped:
            yield dynamic.layout.read(tags[start] + skipped, tags[size] - skipped), words, start == tag.DT_JMPREL


def relocations(dynamic: Dynamic, types: Container[int | None] | None = None) -> list[Relocation]:
    layout = dynamic.layout
    shift, mask = (32, 0xFFFFFFFF) if layout.wide else (8, 0xFF)
    return [
        Relocation(info & mask, info >> shift, in_plt)
        for data, words, in_plt in _tables(dynamic)
        for info in layout.numbers(layout.word, data)[1::words]
        if types is None or info & mask in types
    ]


def relocation_types(dynamic: Dynamic) -> set[int]:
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
