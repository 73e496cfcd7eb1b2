"""Which NumPy a binary was built for, read from the checks that NumPy's headers compile into it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from abiscan.elf.constants import code, read_only_data
from abiscan.elf.layout import ElfError, Layout
from abiscan.python.runtime import Runtime

_API_MESSAGE = re.compile(rb"C-API version 0x%x \(NumPy (\d)\.(\d+)\)")
_API_SLOT_CHECK = re.compile(rb"\x98\x06\0\0\x83\xf8(.)", re.DOTALL)  # call *0x698(%reg); cmp $imm8,%eax
_LEA = re.compile(rb"(?=[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....))", re.DOTALL)
_DTYPE_SIZES = {1: 96, 2: 32}
_PIECE = 1 << 18

# The first release with each version of the C API.
API_RELEASES = {
    0xD: (1, 16), 0xE: (1, 20), 0xF: (1, 22), 0x10: (1, 23), 0x11: (1, 25), 0x12: (2, 0), 0x13: (2, 1), 0x14: (2, 3),
    0x15: (2, 4),
}  # fmt: skip


class Build(NamedTuple):
    flavour: str  # "C API", "Cython", "pybind11" or "rust-numpy"
    generation: int
    oldest: tuple[int, int] | None = None  # the oldest NumPy that it accepts

    @property
    def checks_itself(self) -> bool:
        return self.flavour in ("C API", "Cython")


def installed_numpy(runtime: Runtime) -> tuple[int, int] | None:
    """The release of the copy that `import numpy` finds."""
    spec = runtime.finder.find("numpy")
    if spec is None or not spec.origin or not spec.locations:
        return None
    text = "".join(runtime.root.text(f"{spec.locations[0]}/{name}") for name in ("version.py", "_version.py"))
    found = re.search(r"""version["']?(?:: str)? ?[=:] ["'](\d{1,3})\.(\d{1,3})""", text)
    return (int(found[1]), int(found[2])) if found else None


def read_build(layout: Layout, installed: tuple[int, int]) -> Build | None:
    """None for a file that does not use NumPy's C interface."""
    try:
        data = _constants_near_numpy(layout)
        if b"module compiled against ABI version" in data and b"version of numpy is 0x%x" in data:  # Rust has no %x
            generation = 2 if b"numpy._core._multiarray_umath" in data else 1
            if message := _API_MESSAGE.search(data):
                return Build("C API", generation, (int(message[1]), int(message[2])))
            return Build("C API", generation, _oldest_by_code(layout) if installed < API_RELEASES[0x11] else None)
        if installed >= (2, 0) and b"size changed, may indicate binary incompatibility" in data and b"numpy\0" in data:
            sizes = (
                n for n, size in _DTYPE_SIZES.items() if any(_constants_passed_with(layout, bytes([size]), b"dtype\0"))
            )
            if generation := next(sizes, 0):
                return Build("Cython", generation)
        if b"pybind11 numpy support requires numpy" in data:
            return Build("pybind11", 2 if b"numpy._core" in data or b"NumpyVersion" in data else 1)
        if b"_ARRAY_API" in data and re.search(rb"/numpy-0\.\d+\.\d+/src", data):
            return Build("rust-numpy", 2 if b"numpy._core" in data else 1)
    except (ElfError, OSError):
        pass
    return None


def _constants_near_numpy(layout: Layout) -> bytes:
    """The pieces of read-only data that mention it. A GPU library has hundreds of megabytes of other constants."""
    kept = []
    for segment in read_only_data(layout):
        for start in range(0, segment.file_size, _PIECE):
            piece = layout.blob.read(segment.offset + start, min(_PIECE + 256, segment.file_size - start))
            if b"umpy" in piece:
                kept.append(piece)
    return b"".join(kept)


def _oldest_by_code(layout: Layout) -> tuple[int, int] | None:
    if layout.machine_name != "x86_64":
        return None
    for segment in code(layout):
        if check := _API_SLOT_CHECK.search(layout.blob.read(segment.offset, segment.file_size)):
            return API_RELEASES.get(check[1][0] + 1)
    versions = _constants_passed_with(layout, rb"[\x0d-\x11]", b"module compiled against API")
    return API_RELEASES.get(max(versions, default=0))


def _constants_passed_with(layout: Layout, low_byte: bytes, text: bytes) -> Iterator[int]:
    """Small constants moved into %ecx or %edx within 32 bytes of a RIP-relative `lea` of some text."""
    for segment in code(layout) if layout.machine_name == "x86_64" else ():
        data = layout.blob.read(segment.offset, segment.file_size)
        for move in re.finditer(rb"[\xb9\xba](%b)\0\0\0" % low_byte, data):
            for lea in _LEA.finditer(data, max(move.start() - 32, 0), move.end() + 39):
                address = segment.address + lea.end(1) + int.from_bytes(lea[1], "little", signed=True)
                if (
                    any(0 <= address - s.address < s.file_size for s in layout.loads)
                    and layout.read(address, len(text)) == text
                ):
                    yield move[1][0]
