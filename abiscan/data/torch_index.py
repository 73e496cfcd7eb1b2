"""Which torch release exports which symbol and ships which library. docs/torch-index.md has the format."""

import json
import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

PATH = os.path.join(os.path.dirname(__file__), "torch_index.bin")
_PRIME = 2654435761
_BUCKETS = 1 << 16


class Release(NamedTuple):
    version: str
    pythons: Sequence[str]  # those that it has an x86-64 Linux wheel for
    cuda: str | None  # the CUDA major version of that wheel


def _key(name: bytes) -> tuple[int, int]:
    """A name's bucket and check value."""
    check, bucket = divmod(int.from_bytes(name, "little") % _PRIME, _BUCKETS)
    return bucket, check


class TorchIndex:
    def __init__(self, data: bytes) -> None:
        header, _, self._body = data.partition(b"\n")
        fields = json.loads(header)
        self.releases = [Release(*release) for release in fields["releases"]]
        self._sets = [int(bits, 16) for bits in fields["sets"]]
        self._starts = list(accumulate(self._body[:_BUCKETS], initial=0))

    def _bits(self, name: bytes) -> int:
        bucket, check = _key(name)
        start = _BUCKETS + 4 * self._starts[bucket]
        for found, number in struct.iter_unpack("<HH", self._body[start : start + 4 * self._body[bucket]]):
            if found == check:
                return self._sets[int(number)]
        return 0

    def knows(self, name: bytes) -> bool:
        return bool(self._bits(name))

    def fitting(self, names: Iterable[bytes]) -> list[Release]:
        """The releases that have all of `names`, oldest first."""
        bits = -1
        for name in names:
            bits &= self._bits(name)
        return [release for number, release in enumerate(self.releases) if bits >> number & 1]


@cache
def load() -> TorchIndex:
    with open(PATH, "rb") as file:
        return TorchIndex(file.read())


def encode(names_by_release: Mapping[Release, Iterable[bytes]]) -> bytes:
    """The index of releases given oldest first."""
    bits: dict[tuple[int, int], int] = {}
    for number, names in enumerate(names_by_release.values()):
        for key in map(_key, names):
            bits[key] = bits.get(key, 0) | 1 << number
    sets = {value: number for number, value in enumerate(sorted(set(bits.values())))}
    counts, entries = bytearray(_BUCKETS), bytearray()
    for (bucket, check), value in sorted(bits.items()):
        counts[bucket] += 1
        entries += struct.pack("<HH", check, sets[value])
    header = {"releases": list(names_by_release), "sets": [f"{value:x}" for value in sets]}
    return json.dumps(header, separators=(",", ":")).encode() + b"\n" + counts + entries
