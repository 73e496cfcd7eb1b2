"""A bare walk over tar headers: many times faster than tarfile, and content with an archive that lacks its padding."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple, Protocol

from abiscan.elf.blob import Blob
from abiscan.errors import ScanError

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
    b"1": Type.HARD_LINK,
    b"2": Type.SYMLINK,
    b"5": Type.DIRECTORY,
}


class Member(NamedTuple):
    name: str
    type: Type
    link: str = ""
    blob: Blob | None = None


class Stream(Protocol):
    def read(self, size: int) -> bytes:
        """Fewer bytes only at the end."""

    def keep(self, name: str, size: int) -> Blob:
        """The next bytes, as a file to be read later. Raises ScanError if there are too few."""


def is_tar(head: bytes) -> bool:
    return len(head) >= BLOCK and _has_checksum(head[:BLOCK])


def members(stream: Stream, needs_end: bool) -> Iterator[Member]:
    """`needs_end` asks for the closing block, for an archive whose wholeness no digest vouches for."""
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
            data = stream.read(size + -size % BLOCK)[:size] if size <= _MAX_HEADER_BYTES else b""
            if len(data) < size:
                raise ScanError("the archive is cut short or corrupt: an extended header is incomplete")
            if flag != b"g":
                extended |= _pax_records(data) if flag == b"x" else {b"path" if flag == b"L" else b"linkpath": data}
            continue
        prefix = header[345:500].partition(b"\0")[0] if header[257:263] == b"ustar\0" else b""
        name = _text(extended.get(b"path") or (prefix + b"/" if prefix else b"") + header[:100])
        kind = Type.DIRECTORY if flag == b"\0" and name.endswith("/") else _TYPES.get(flag, Type.SPECIAL)
        size = _decimal(extended[b"size"]) if b"size" in extended else size
        blob = None
        if kind is Type.FILE or flag not in b"123456":
            if size > MAX_FILE_BYTES:
                raise ScanError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
            blob = stream.keep(name, size)
            stream.read(-size % BLOCK)
        yield Member(
            name, kind, _text(extended.get(b"linkpath") or header[157:257]), blob if kind is Type.FILE else None
        )
        extended = {}
    if needs_end or extended:
        raise ScanError("the archive is cut short")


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
        raise ScanError("the archive is corrupt: a tar header has no size")
    return int(digits or b"0", 8)


def _decimal(digits: bytes) -> int:
    if not digits.isdigit() or len(digits) > 18:
        raise ScanError("the archive is corrupt: an extended header is malformed")
    return int(digits)


def _pax_records(data: bytes) -> dict[bytes, bytes]:
    records, at = {}, 0
    while at < len(data) and data[at]:
        length = _decimal(data[at : at + 20].partition(b" ")[0])
        key, _, value = data[at : at + length - 1].partition(b" ")[2].partition(b"=")
        records[key] = value
        at += max(length, 1)
    return records


def _text(field: bytes) -> str:
    name = field.partition(b"\0")[0]
    if len(name) > _MAX_NAME:
        raise ScanError(f"a name in the archive is longer than the limit of {_MAX_NAME} bytes")
    return name.decode("utf-8", "surrogateescape")
