"""Random access to one file's bytes, wherever they are kept."""

import io
from collections.abc import Callable
from typing import Any, Protocol


class Blob(Protocol):
    size: int

    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes; fewer only at the end of the file."""


class BytesBlob:
    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class BlobFile(io.RawIOBase):
    """For libraries that want a file. `advance` is told the size of each read."""

    def __init__(self, blob: Blob, advance: Callable[[int], None] = lambda _: None) -> None:
        self._blob, self._advance, self._at = blob, advance, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._blob.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._blob.read(self._at, len(buffer))
        buffer[: len(data)] = data
        self._at += len(data)
        self._advance(len(data))
        return len(data)
