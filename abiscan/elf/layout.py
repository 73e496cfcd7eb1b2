"""The ELF header and program headers, and reading by virtual address as the loader does."""

import struct
import sys
from array import array
from collections.abc import Sequence
from typing import Literal, NamedTuple

from abiscan.elf.blob import Blob

MAGIC = b"\x7fELF"
MAX_TABLE_BYTES = 256 << 20
ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_TLS = 1, 2, 3, 4, 7
PT_GNU_STACK = 0x6474E551
PF_X, PF_W = 1, 2
EM_386, EM_PPC64, EM_S390, EM_ARM, EM_X86_64, EM_AARCH64, EM_RISCV = 3, 21, 22, 40, 62, 183, 243
_MACHINES = {
    EM_386: "i386", 8: "mips", 20: "ppc", EM_PPC64: "ppc64", EM_S390: "s390x", EM_ARM: "arm", EM_X86_64: "x86_64",
    EM_AARCH64: "aarch64", EM_RISCV: "riscv64", 258: "loongarch64",
}  # fmt: skip
_MOST_JOINED = 8
_NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"


class ElfError(Exception):
    """The bytes are not a well-formed ELF file."""


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    align: int


def machine_name(machine: int, order: str) -> str:
    return "ppc64le" if (machine, order) == (EM_PPC64, "<") else _MACHINES.get(machine, f"machine {machine}")


class Layout:
    """How one ELF file lies on disk and in memory."""

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        head = blob.read(0, 1024)
        if len(head) < 52 or head[:4] != MAGIC or head[4] not in (1, 2) or head[5] not in (1, 2):
            raise ElfError("invalid ELF header")
        self.wide = head[4] == 2
        self.order = "<" if head[5] == 1 else ">"
        self.word: Literal["Q", "I"] = "Q" if self.wide else "I"
        fields = self.unpack(f"HH4x3{self.word}6x5H", head, 16)
        self.type, self.machine, _, start, self.sections_at, entry_size, count, _, *self.section_counts = fields
        if entry_size != (56 if self.wide else 32):
            raise ElfError("ELF file's phentsize not the expected size")
        size = entry_size * count
        table = head[start : start + size] if start + size <= len(head) else blob.read(start, size)
        if len(table) < size:
            raise ElfError("cannot read file data")
        if self.wide:
            self.segments = list(map(Segment._make, struct.iter_unpack(self.order + "II6Q", table)))
        else:
            self.segments = [
                Segment._make((f[0], f[6], *f[1:6], f[7])) for f in struct.iter_unpack(self.order + "8I", table)
            ]
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD]

    @property
    def machine_name(self) -> str:
        return machine_name(self.machine, self.order)

    def segment(self, kind: int) -> Segment | None:
        """The last program header of a kind, which is the one that the loader keeps."""
        for segment in reversed(self.segments):
            if segment.type == kind:
                return segment
        return None

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes at a virtual address: fewer where what the file maps there ends."""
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

    def numbers(self, code: Literal["H", "I", "Q"], data: bytes) -> Sequence[int]:
        """`data` as unsigned integers, without a copy where the byte order allows."""
        whole = memoryview(data)[: len(data) - len(data) % struct.calcsize(code)]
        if self.order == _NATIVE_ORDER:
            return whole.cast(code)
        swapped = array(code, bytes(whole))
        swapped.byteswap()
        return swapped
