"""Files with holes, in the four forms that `tar --sparse` has written.

See "Sparse Formats" in the GNU tar manual.
"""

from bisect import bisect_right
from collections.abc import Sequence

from abiscan.elf.blob import Blob
from abiscan.errors import ScanError

MAX_PIECES = 1_000_000


class SparseFile:
    """A file of which the archive stores only some pieces, end to end. The rest reads as zeros."""

    def __init__(self, stored: Blob, layout: Sequence[int], size: int) -> None:
        """`layout` gives the offset and then the length of each piece."""
        self._stored, self.size = stored, size
        self._starts, self._lengths = layout[0::2], layout[1::2]
        self._places: list[int] = []  # where each piece lies in `stored`
        place = end = 0
        for start, length in zip(self._starts, self._lengths, strict=False):
            if start < end:
                raise malformed_map()
            self._places.append(place)
            place += length
            end = start + length
        if len(layout) % 2 or end > size or place > stored.size:
            raise malformed_map()

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        data = bytearray(max(end - offset, 0))
        for index in range(max(bisect_right(self._starts, offset) - 1, 0), len(self._starts)):
            start = self._starts[index]
            if start >= end:
                break
            first, last = max(start, offset), min(start + self._lengths[index], end)
            if first < last:
                piece = self._stored.read(self._places[index] + first - start, last - first)
                data[first - offset : last - offset] = piece
        return bytes(data)


def malformed_map() -> ScanError:
    return ScanError("the archive is corrupt: the map of a sparse file is malformed")
