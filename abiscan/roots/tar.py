"""A bare walk over tar headers: many times faster than tarfile, and content with an archive that lacks its padding."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, Protocol

from abiscan.elf.blob import Blob
from abiscan.errors import ScanError
from abiscan.roots.sparse import MAX_PIECES, SparseFile, malformed_map
from abiscan.roots.users import Ownership

BLOCK = 512
MAX_FILE_BYTES = 200 << 30
_MAX_HEADER_BYTES, _MAX_NAME = 1 << 20, 4096


class Type(Enum):
    FILE = auto()
    DIRECTORY = auto()
    SYMLINK = auto()
    HARD_LINK = auto()
    SPECIAL = auto()


_TYPES = {
    b"0": Type.FILE,
    b"\0": Type.FILE,
    b"7": Type.FILE,
    b"S": Type.FILE,
    b"1": Type.HARD_LINK,
    b"2": Type.SYMLINK,
    b"5": Type.DIRECTORY,
}


class Member(NamedTuple):
    name: str
    type: Type
    link: str = ""
    blob: Blob | None = None
    ownership: Ownership = Ownership()


class Stream(Protocol):
    def read(self, size: int) -> bytes:
        """Read the next bytes; fewer only at the end."""

    def keep(self, name: str, size: int) -> Blob:
        """Keep what a scan can need of the next bytes, as a file. Raises ScanError if there are too few."""

    def copy(self, size: int) -> Blob:
        """Keep all of the next bytes. Raises ScanError if there are too few."""


def is_tar(head: bytes) -> bool:
    return len(head) >= BLOCK and _has_checksum(head[:BLOCK])


def members(stream: Stream, needs_end: bool) -> Iterator[Member]:
    """Walk an archive. `needs_end` asks for the closing block, where no digest shows that the archive is whole."""
    extended: dict[bytes, bytes] = {}
    while header := stream.read(BLOCK):
        if not header.strip(b"\0"):
            return
        if len(header) < BLOCK:
            raise ScanError("the archive is cut short")
        if not _has_checksum(header):
            raise ScanError("the archive is corrupt: a tar header has a wrong checksum")
        flag, size = header[156:157], _number(header[124:136])
        if flag in (b"x", b"g", b"L", b"K"):
            extended |= _extended_header(stream, flag, size)
        else:
            yield _member(stream, header, _decimal(extended[b"size"]) if b"size" in extended else size, extended)
            extended = {}
    if needs_end or extended:
        raise ScanError("the archive is cut short")


def _extended_header(stream: Stream, flag: bytes, size: int) -> dict[bytes, bytes]:
    """Read what a PAX header or a GNU long name says about the next member."""
    data = stream.read(size + -size % BLOCK)[:size] if size <= _MAX_HEADER_BYTES else b""
    if len(data) < size:
        raise ScanError("the archive is cut short or corrupt: an extended header is incomplete")
    if flag == b"x":
        return _pax_records(data)
    if flag == b"L":
        return {b"path": data}
    if flag == b"K":
        return {b"linkpath": data}
    return {}


def _member(stream: Stream, header: bytes, size: int, extended: dict[bytes, bytes]) -> Member:
    """Read one member, whose data takes `size` bytes of the archive."""
    flag = header[156:157]
    prefix = header[345:500].partition(b"\0")[0] if header[257:263] == b"ustar\0" else b""
    plain_name = prefix + b"/" + header[:100] if prefix else header[:100]
    name = _text(extended.get(b"GNU.sparse.name") or extended.get(b"path") or plain_name)
    kind = Type.DIRECTORY if flag == b"\0" and name.endswith("/") else _TYPES.get(flag, Type.SPECIAL)
    blob: Blob | None = None
    if flag not in b"123456":  # links, devices, directories and FIFOs have no data
        if size > MAX_FILE_BYTES:
            raise ScanError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
        if flag == b"S":
            blob = _gnu_sparse(stream, header, size)
        elif b"GNU.sparse.size" in extended or b"GNU.sparse.realsize" in extended:
            blob = _pax_sparse(stream, extended, size)
        else:
            blob = stream.keep(name, size)
        stream.read(-size % BLOCK)
    ownership = _ownership(header[100:124], extended.get(b"uid"), extended.get(b"gid"))
    link = _text(extended.get(b"linkpath") or header[157:257])
    return Member(name, kind, link, blob if kind is Type.FILE else None, ownership)


@lru_cache(maxsize=256)
def _ownership(fields: bytes, uid: bytes | None, gid: bytes | None) -> Ownership:
    """Parse a header's mode, uid and gid. A PAX header gives the ids that do not fit there."""
    return Ownership(
        mode=_number(fields[:8]),
        uid=_decimal(uid) if uid else _number(fields[8:16]),
        gid=_decimal(gid) if gid else _number(fields[16:]),
    )


def _gnu_sparse(stream: Stream, header: bytes, size: int) -> Blob:
    """Read a file whose map starts in its header and goes on in further blocks."""
    layout, fields, goes_on = list[int](), header[386:482], header[482]
    while True:
        layout += [_number(fields[at : at + 12]) for at in range(0, len(fields), 12) if fields[at]]
        if not goes_on:
            return SparseFile(stream.copy(size), layout, _number(header[483:495]))
        block = stream.read(BLOCK)
        if len(block) < BLOCK or len(layout) > 2 * MAX_PIECES:
            raise malformed_map()
        fields, goes_on = block[:504], block[504]


def _pax_sparse(stream: Stream, extended: dict[bytes, bytes], size: int) -> Blob:
    """Read a file whose map is in its PAX header or, from format 1.0, in lines ahead of its data."""
    real_size = _decimal(extended.get(b"GNU.sparse.realsize") or extended.get(b"GNU.sparse.size", b""))
    if extended.get(b"GNU.sparse.major") != b"1":
        layout = [_decimal(word) for word in extended.get(b"GNU.sparse.map", b"").split(b",") if word]
        return SparseFile(stream.copy(size), layout, real_size)
    lines, rest = list[bytes](), b""
    while not lines or len(lines) <= 2 * _decimal(lines[0]):  # the first line counts the pieces
        block = stream.read(BLOCK)
        size -= BLOCK
        if size < 0 or b"\n" not in block or len(lines) > 2 * MAX_PIECES:
            raise malformed_map()
        *whole, rest = (rest + block).split(b"\n")
        lines += whole
    layout = [_decimal(line) for line in lines[1 : 1 + 2 * _decimal(lines[0])]]
    return SparseFile(stream.copy(size), layout, real_size)


def _has_checksum(header: bytes) -> bool:
    try:
        return int(header[148:156].strip(b" \0"), 8) == sum(header.replace(b"\0", b"")) - sum(header[148:156]) + 256
    except ValueError:
        return False


def _number(field: bytes) -> int:
    if field[0] & 0x80:
        return int.from_bytes(field[1:], "big")
    digits = field.strip(b" \0")
    if digits.strip(b"01234567"):
        raise ScanError("the archive is corrupt: a tar header has a malformed number")
    return int(digits or b"0", 8)


def _decimal(digits: bytes) -> int:
    if not digits.isdigit() or len(digits) > 18:
        raise ScanError("the archive is corrupt: an extended header is malformed")
    return int(digits)


def _pax_records(data: bytes) -> dict[bytes, bytes]:
    records, pieces, at = {}, [], 0
    while at < len(data) and data[at]:
        length = _decimal(data[at : at + 20].partition(b" ")[0])
        key, _, value = data[at : at + length - 1].partition(b" ")[2].partition(b"=")
        if key in (b"GNU.sparse.offset", b"GNU.sparse.numbytes"):  # sparse format 0.0 repeats these
            pieces.append(value)
        else:
            records[key] = value
        at += max(length, 1)
    if pieces:
        records[b"GNU.sparse.map"] = b",".join(pieces)
    return records


def _text(field: bytes) -> str:
    name = field.partition(b"\0")[0]
    if len(name) > _MAX_NAME:
        raise ScanError(f"a name in the archive is longer than the limit of {_MAX_NAME} bytes")
    return name.decode("utf-8", "surrogateescape")
