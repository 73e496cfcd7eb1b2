"""Named sections, read with pyelftools. That is slow to import, so a scan imports this file only when it needs it."""

import io

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from abiscan.elf.blob import Blob, BlobFile

MAX_SECTIONS = 4096
_MOST_NAME_BYTES = 64 << 10


def read_section(blob: Blob, name: str, limit: int) -> bytes:
    """Return up to `limit` bytes of a section, and none if the file has no such section.

    The loader never reads section headers, so damaged ones count as absent. OSError is the caller's to handle.
    """
    try:
        elf = ELFFile(io.BufferedReader(BlobFile(blob), buffer_size=512))
        # `get_section_by_name` would parse every section, which takes long on a large library's symbol tables.
        parse, size = elf.structs.Elf_Shdr.parse, elf.structs.Elf_Shdr.sizeof()
        table = blob.read(elf["e_shoff"], size * min(elf.num_sections(), MAX_SECTIONS))
        headers = [parse(table[start : start + size]) for start in range(0, len(table), size)]
        strings = headers[elf.get_shstrndx()]
    except (ELFError, ConstructError, IndexError, ValueError, OverflowError):
        return b""
    names = blob.read(strings["sh_offset"], min(strings["sh_size"], _MOST_NAME_BYTES))
    for header in headers:
        if names.startswith(name.encode() + b"\0", header["sh_name"]):
            return blob.read(header["sh_offset"], min(header["sh_size"], limit))
    return b""
