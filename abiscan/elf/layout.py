"""The ELF header and program headers, and reading by virtual address as the loader does.

ELF header: https://refspecs.linuxfoundation.org/elf/gabi4+/ch4.eheader.html
Program headers: https://refspecs.linuxfoundation.org/elf/gabi4+/ch5.pheader.html

Constants here and in the other readers are plain numbers under the specification's names: enums are slower to compare.
"""

import struct
import sys
from array import array
from collections.abc import Sequence
from typing import Literal, NamedTuple

from abiscan.elf.blob import Blob

MAGIC = b"\x7fELF"
MAX_TABLE_BYTES = 256 << 20
ELFCLASS32, ELFCLASS64 = 1, 2  # e_ident[EI_CLASS]
ELFDATA2LSB, ELFDATA2MSB = 1, 2  # e_ident[EI_DATA]
ET_EXEC, ET_DYN = 2, 3  # e_type
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_TLS = 1, 2, 3, 4, 7  # p_type
PT_GNU_EH_FRAME, PT_GNU_STACK = 0x6474E550, 0x6474E551
PF_X, PF_W = 1, 2  # p_flags
EM_386, EM_PPC64, EM_S390, EM_ARM, EM_X86_64, EM_AARCH64, EM_RISCV = 3, 21, 22, 40, 62, 183, 243  # e_machine
EI_CLASS, EI_DATA, EI_OSABI, EI_NIDENT = 4, 5, 7, 16  # offsets in e_ident, and its size
_MACHINES = {
    EM_386: "i386", 8: "mips", 20: "ppc", EM_PPC64: "ppc64", EM_S390: "s390x", EM_ARM: "arm", EM_X86_64: "x86_64",
    EM_AARCH64: "aarch64", EM_RISCV: "riscv64", 258: "loongarch64",
}  # fmt: skip
_MOST_JOINED = 8
_FIRST_READ = 1024  # nearly always holds the program headers too
_NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"


class ElfError(Exception):
    """The bytes are not a well-formed ELF file."""


class Header(NamedTuple):
    """The ELF header, after e_ident."""

    type: int  # e_type
    machine: int  # e_machine
    version: int  # e_version
    entry_point: int  # e_entry
    segments_offset: int  # e_phoff: where the program headers lie in the file
    sections_offset: int  # e_shoff: where the section headers do
    flags: int  # e_flags
    header_size: int  # e_ehsize
    segment_entry_size: int  # e_phentsize
    segment_count: int  # e_phnum
    section_entry_size: int  # e_shentsize
    section_count: int  # e_shnum
    section_names_index: int  # e_shstrndx


class Segment(NamedTuple):
    """A program header, in the order of a 64-bit file's fields."""

    type: int  # p_type
    flags: int  # p_flags
    offset: int  # p_offset: where it lies in the file
    address: int  # p_vaddr: where it lies in memory
    physical_address: int  # p_paddr, which Linux ignores
    file_size: int  # p_filesz
    memory_size: int  # p_memsz: what exceeds the file size is zeros
    align: int  # p_align


def machine_name(machine: int, order: str) -> str:
    """Return a processor's name as `uname -m` gives it."""
    if machine == EM_PPC64 and order == "<":
        return "ppc64le"
    return _MACHINES.get(machine, f"machine {machine}")


class Layout:
    """How one ELF file lies on disk and in memory."""

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        head = blob.read(0, _FIRST_READ)
        if (
            len(head) < 52
            or not head.startswith(MAGIC)
            or head[EI_CLASS] not in (ELFCLASS32, ELFCLASS64)
            or head[EI_DATA] not in (ELFDATA2LSB, ELFDATA2MSB)
        ):
            raise ElfError("invalid ELF header")
        self.wide = head[EI_CLASS] == ELFCLASS64
        self.order = "<" if head[EI_DATA] == ELFDATA2LSB else ">"  # as `struct` spells it
        self.word: Literal["Q", "I"] = "Q" if self.wide else "I"  # the format of an address or an offset
        self.header = Header._make(self.unpack("HHIQQQIHHHHHH" if self.wide else "HHIIIIIHHHHHH", head, EI_NIDENT))
        self.type, self.machine = self.header.type, self.header.machine
        self.segments = self._read_segments(head)
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD]

    def _read_segments(self, head: bytes) -> list[Segment]:
        header = self.header
        if header.segment_entry_size != (56 if self.wide else 32):
            raise ElfError("ELF file's phentsize not the expected size")
        start, size = header.segments_offset, header.segment_entry_size * header.segment_count
        table = head[start : start + size] if start + size <= len(head) else self.blob.read(start, size)
        if len(table) < size:
            raise ElfError("cannot read file data")
        if self.wide:
            return list(map(Segment._make, struct.iter_unpack(self.order + "IIQQQQQQ", table)))
        return [  # a 32-bit file has p_flags last but one
            Segment._make((kind, flags, *extent, align))
            for kind, *extent, flags, align in struct.iter_unpack(self.order + "IIIIIIII", table)
        ]

    @property
    def machine_name(self) -> str:
        return machine_name(self.machine, self.order)

    def segment(self, kind: int) -> Segment | None:
        """Return the last program header of a kind, which is the one that the loader keeps."""
        for segment in reversed(self.segments):
            if segment.type == kind:
                return segment
        return None

    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes at a virtual address: fewer where what the file maps there ends."""
        if size > MAX_TABLE_BYTES:
            raise ElfError(f"a table is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
        data = self._within_segment(address, size)
        if data is None:
            raise ElfError("a table lies outside the file's segments")
        for _ in range(_MOST_JOINED):  # patchelf can leave a table across segments that adjoin in memory
            if len(data) == size or not (more := self._within_segment(address + len(data), size - len(data))):
                break
            data += more
        return data

    def _within_segment(self, address: int, size: int) -> bytes | None:
        for segment in reversed(self.loads):
            inside = address - segment.address
            if 0 <= inside < segment.file_size:
                return self.blob.read(segment.offset + inside, min(size, segment.file_size - inside))
        return None

    def unpack(self, fields: str, data: bytes, offset: int = 0) -> tuple[int, ...]:
        try:
            return struct.unpack_from(self.order + fields, data, offset)
        except struct.error:
            raise ElfError("a table is cut short") from None

    def numbers(self, code: Literal["H", "I", "i", "Q"], data: bytes) -> Sequence[int]:
        """Return `data` as integers, without a copy where the byte order allows."""
        whole = memoryview(data)[: len(data) - len(data) % struct.calcsize(code)]
        if self.order == _NATIVE_ORDER:
            return whole.cast(code)
        swapped = array(code, bytes(whole))
        swapped.byteswap()
        return swapped
