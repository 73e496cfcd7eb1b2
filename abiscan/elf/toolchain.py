"""The compilers that built a file, from its .comment section."""

import io

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from abiscan.elf.blob import Blob, BlobFile

_LONGEST = 4096


def compilers(blob: Blob) -> list[str]:
    try:
        section = ELFFile(io.BufferedReader(BlobFile(blob))).get_section_by_name(".comment")
        data = blob.read(section["sh_offset"], min(section["sh_size"], _LONGEST)) if section else b""
    except (ELFError, OSError, ValueError, OverflowError, AssertionError):
        return []  # the loader never reads section headers, so they may be anything
    return list(dict.fromkeys(filter(None, data.decode("utf-8", "replace").split("\0"))))
