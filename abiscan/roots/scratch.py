"""Room for what has to be decompressed: one nameless temporary file, which no kind of exit can leave behind."""

import os
import tempfile
from bisect import bisect_right
from collections.abc import Callable

from abiscan.elf.blob import Blob
from abiscan.elf.file import ElfFile
from abiscan.elf.layout import MAGIC, ElfError, Layout
from abiscan.errors import ScanError

MAX_EXPANDED_BYTES = 200 << 30
PIECE = 1 << 20
_ALWAYS_KEPT_BYTES = 8 << 20
_READ_AS_TEXT = (".py", ".json", ".cache", "/RECORD", "/METADATA")

Read = Callable[[int], bytes]


class Slice:
    __slots__ = ("_blob", "_start", "size")

    def __init__(self, blob: Blob, start: int, size: int) -> None:
        self._blob, self._start, self.size = blob, start, size

    def read(self, offset: int, size: int) -> bytes:
        return self._blob.read(self._start + offset, min(size, self.size - offset)) if offset < self.size else b""


class _Sparse:
    """A file of which only some ranges were kept. A read that starts outside them gives nothing."""

    def __init__(self, size: int, ranges: list[tuple[int, Blob]]) -> None:
        self.size, self._ranges, self._starts = size, ranges, [start for start, _ in ranges]

    def read(self, offset: int, size: int) -> bytes:
        start, blob = self._ranges[bisect_right(self._starts, offset) - 1]
        return blob.read(offset - start, size)


class _Recorder:
    def __init__(self, blob: Blob) -> None:
        self._blob, self.size = blob, blob.size
        self.ranges = [(0, 4096)]

    def read(self, offset: int, size: int) -> bytes:
        data = self._blob.read(offset, size)
        self.ranges.append((offset, offset + len(data)))
        return data


class Scratch:
    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        self.size = self._expanded = 0

    def close(self) -> None:
        self._file.close()

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def copy(self, read: Read, size: int | None = None) -> Blob:
        """So many bytes of a stream, or all that it has."""
        start = self.size
        self._pour(read, size, self._append)
        return Slice(self, start, self.size - start)

    def keep(self, read: Read, name: str, size: int) -> Blob:
        """As much of a file as a scan can ask for."""
        if size <= _ALWAYS_KEPT_BYTES or name.endswith(_READ_AS_TEXT):
            return self.copy(read, size)
        start, head = self.size, self.copy(read, 4096)
        if head.read(0, 4) != MAGIC:
            self._pour(read, size - head.size, len)
            return _Sparse(size, [(0, head)])
        self.copy(read, size - head.size)
        return self._tables_only(Slice(self, start, size), start)

    def _tables_only(self, whole: Blob, start: int) -> Blob:
        """Most of a large library is code. A stream cannot tell where its tables are until it has passed them."""
        recorder = _Recorder(whole)
        try:
            elf = ElfFile(Layout(recorder))
        except ElfError:
            return whole
        if any(name.startswith(b"Py") for name, _ in elf.required):
            return whole  # its constants and code tell which NumPy it was built for
        _ = elf.x86_levels
        merged: list[list[int]] = []
        for begin, end in sorted(recorder.ranges):
            if merged and begin <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([begin, end])
        pieces = [(begin, whole.read(begin, end - begin)) for begin, end in merged]
        self.size = start  # what lay there is written over
        ranges: list[tuple[int, Blob]] = []
        for begin, data in pieces:
            ranges.append((begin, Slice(self, self.size, len(data))))
            self._append(data)
        return _Sparse(whole.size, ranges)

    def _pour(self, read: Read, size: int | None, sink: Callable[[bytes], object]) -> None:
        left = MAX_EXPANDED_BYTES + 1 if size is None else size
        while left and (data := read(min(left, PIECE))):
            left, self._expanded = left - len(data), self._expanded + len(data)
            if self._expanded + (left if size else 0) > MAX_EXPANDED_BYTES:
                raise ScanError(f"it expands to more than the limit of {MAX_EXPANDED_BYTES >> 30} GiB")
            sink(data)
        if left and size:
            raise ScanError("the archive is cut short")

    def _append(self, data: bytes) -> None:
        try:
            while data:
                written = os.pwrite(self._file.fileno(), data, self.size)
                self.size, data = self.size + written, data[written:]
        except OSError as error:
            raise _no_room(error) from None


def _no_room(error: OSError) -> ScanError:
    return ScanError(f"cannot write scratch data: {error.strerror}. Set TMPDIR to a folder with more room")
