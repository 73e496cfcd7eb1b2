"""Finds each native failure in a log, once. Plain searches find the places; patterns run only there."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from abiscan.errors import ScanError

MAX_SIGHTINGS = 500
_BEFORE, _AFTER, _TRACEBACK = 600, 4500, 6000
_COLOUR = re.compile(
    r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|\u241b|\ufffd)?\[[0-9;]{0,20}[mK](?![a-z]{2})|\x1b\[[0-9;]{0,20}[A-Za-z]"
)
_BREAK = re.compile(r"\\r|\\n")  # inside a JSON or repr() string
_FILE = r"""(?<![^\s'"`(=:,\[])[^\s'"`(=:,\[]{1,400}"""
_SYMBOL = r"[\w.$]*\w"
_FRAME = re.compile(r"(/[^\s\"':]{0,300}?)/(?:site|dist)-packages/(?:[^/\s\"]+\.egg/)?([\w.]+)([^\s\"':]*)")
_NOT_AT_FAULT = ("/_ops.py", "/_classes.py", "/_multiarray_umath.py", "/library.py", "/_library/")

# What to search for, the finding code, and the pattern that reads the message around it.
_FORMS = (
    (b"undefined symbol", "undefined-symbol", rf"(?:(?P<file>{_FILE}): )?undefined symbol:\s+(?P<symbol>{_SYMBOL})(?:, version (?P<version>{_SYMBOL}))?"),
    (b"not defined in file", "undefined-symbol", rf"(?P<file>{_FILE}): (?:relocation error: )?symbol (?P<symbol>{_SYMBOL}),? version (?P<version>\S+) not defined in file (?P<library>\S+)(?: with link time reference)?"),
    (b"Error relocating ", "undefined-symbol", rf"Error relocating (?P<file>{_FILE}): (?P<symbol>{_SYMBOL}): symbol not found"),
    (b"Error relocating ", "static-tls", rf"Error relocating (?P<file>{_FILE}): \S* initial-exec TLS resolves to dynamic definition in (?P<library>\S+)"),
    (b" not found", "missing-version", rf"(?P<library>{_FILE}): version [`'\u2018]?(?P<version>{_SYMBOL})[`'\u2019]? not found(?: \(required by (?P<file>[^\s)]+)\))?"),
    (b" not found", "missing-library", r"(?P<library>lib\w+\.so)[.*\[\]0-9-]* not found in the system path"),
    (b" not found", "numpy-abi", r"_ARRAY_API not found"),
    (b"cannot open shared", "missing-library", rf"(?P<library>{_FILE}): cannot open shared object file(?:: (?:No such file or directory|Permission denied))?"),
    (b"Error loading shared", "missing-library", rf"Error loading shared library (?P<library>{_FILE}): [A-Za-z ]*[a-z](?: \(needed by (?P<file>[^\s)]+)\))?"),
    (b" library", "missing-library", r"Error: (?:Unable to find (?P<library>[-\w]+) shared library|(?P<name>\w+) library not found)"),
    (b" library", "extension-not-loaded", r"Could not load this library: (?P<file>[^\s'\"]+)"),
    (b"ELF", "damaged-file", rf"(?P<file>{_FILE}): (?P<name>invalid ELF header|ELF load command [a-z/ -]*[a-z]|ELF file [-A-Za-z ]*(?:invalid|endian))"),
    (b"ELF", "wrong-platform", rf"(?P<file>{_FILE}): (?P<name>wrong ELF class: ELFCLASS\d\d)"),
    (b"file too short", "damaged-file", rf"(?P<file>{_FILE}): (?P<name>file too short)"),
    (b"executable stack", "executable-stack", rf"(?P<library>{_FILE}): cannot enable executable stack(?: as shared object requires)?"),
    (b"static TLS block", "static-tls", rf"(?P<library>{_FILE}): cannot allocate memory in static TLS block"),
    (b"CPU ISA level", "unsupported-cpu", rf"(?P<file>{_FILE}): CPU ISA level is lower than required"),
    (b"export function", "no-init-function", r"dynamic module does not define module export function \((?P<name>\w+)\)"),
    (b"was compiled for Python", "wrong-platform", r"module was compiled for Python (?P<version>[\d.]*\d)(?:, but the interpreter version is incompatible: (?P<name>\d+\.\d+))?"),
    (b"compiled against", "numpy-abi", r"module (?:was )?compiled against (?:NumPy C-)?(?P<name>AB?P?I) version (?P<version>0x[0-9a-f]+)(?: but this version of numpy is 0x[0-9a-f]+)?"),
    (b"compiled using NumPy", "numpy-abi", r"A module that was compiled using NumPy 1\.x"),
    (b" size changed", "numpy-abi", r"(?<!Warning: )numpy\.(?P<name>\w+) size changed, may indicate binary incompatibility(?:\. Expected \d+ from C header, got \d+ from PyObject)?"),
    (b"failed to import", "numpy-abi", r"numpy\._?core\.(?:multiarray|umath) failed to import"),
    (b" does not exist", "extension-not-loaded", r"operator (?P<name>\w+)::\w+ does not exist"),
    (b"No such operator", "extension-not-loaded", r"No such operator (?P<name>\w+)::\w+"),
    (b"custom C++ ops", "extension-not-loaded", r"Couldn.t load custom C\+\+ ops"),
    (b"C++/CUDA extensions", "extension-not-loaded", r"(?P<name>xFormers) can.t load C\+\+/CUDA extensions"),
    (b"No module named", "missing-file", r"No module named ['\"\u2018]?(?P<name>\w+(?:\.\w+)+|_\w+)"),
    (b"cannot import name", "missing-file", r"cannot import name '(?P<symbol>_C|_ext|_imaging|_\w*(?:cuda|ops|native))' from (?:partially initialized module )?'(?P<name>[\w.]+)'"),
)  # fmt: skip

# Ordinary logs are full of these words, so a hit counts only with more of the message near it.
_CONTEXT = {
    b" not found": re.compile(
        rb"version [`'\\\xe2]?[^ ]{1,30} not found|found \(required|_ARRAY.{1,2}API|found in the system path"
    ),
    b" library": re.compile(rb"shared library|library not found|this library"),
    b"ELF": re.compile(rb"ELF (?:header|load|file|class)"),
    b" does not exist": re.compile(rb"::\w+ does"),
}


class Sighting(NamedTuple):
    code: str
    message: str
    file: str = ""  # the one that the loader names as the user
    library: str = ""
    symbol: str = ""
    version: str = ""
    name: str = ""  # whatever else the message singles out
    package: str = ""  # the import package at fault
    frame: str = ""  # the last installed file in the traceback above it


def find_sightings(log: bytes) -> list[Sighting]:
    if log.startswith((b"\xff\xfe", b"\xfe\xff")) or log[:4096].count(0) > max(len(log[:4096]) // 3, 1):
        raise ScanError("the log is not UTF-8 text; if it is UTF-16, convert it with `iconv -f utf-16 -t utf-8`")
    if log.startswith((b"\x1f\x8b", b"PK\3\4", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")):
        raise ScanError("the log is compressed: unpack it, as in `zcat LOG | abiscan explain`")
    if not log.strip():
        raise ScanError("the log is empty. Errors go to standard error, so pipe with `2>&1 |`")
    found: dict[tuple[str, ...], tuple[int, Sighting]] = {}
    for trigger in dict.fromkeys(form[0] for form in _FORMS):
        for at in _distinct_places(log, trigger):
            for sighting in _read_around(log, at, trigger):
                found.setdefault((sighting.code, *sighting[2:7]), (at, sighting))
            if len(found) >= MAX_SIGHTINGS:
                break
    return [sighting for _, sighting in sorted(found.values())]


def _distinct_places(log: bytes, trigger: bytes) -> Iterator[int]:
    """Ranks repeat one message, behind different timestamps."""
    needs = _CONTEXT.get(trigger)
    seen: set[bytes] = set()
    at = log.find(trigger)
    while at >= 0:
        start = max(at - 80, 0)
        if needs is None or needs.search(log, max(at - 30, 0), at + 40):
            key = (
                log[max(log.rfind(b" ", start, at - 12), log.rfind(b"\n", start, at), start) : at + 300]
                .lstrip(b"\n")
                .partition(b"\n")[0]
            )
            if key not in seen:
                seen.add(key)
                yield at
        at = log.find(trigger, at + len(trigger))


def _clean(data: bytes) -> str:
    text = _BREAK.sub("\n", _COLOUR.sub("", data.decode("utf-8", "replace")))
    return text.replace("\\_", "_").replace("\\'", "'").replace('\\"', '"').replace("\xa0", " ").replace("\r", "")


def _read_around(log: bytes, at: int, trigger: bytes) -> Iterator[Sighting]:
    before = _clean(log[max(at - _BEFORE, 0) : at])
    text = before + _clean(log[at : at + _AFTER].partition(b"\n\n")[0])
    near = len(before) + 500
    for _, code, pattern in (form for form in _FORMS if form[0] == trigger):
        for match in re.compile(pattern).finditer(text, max(before.rfind("\n"), 0)):
            if match.start() > near:
                break
            if match.start() <= len(before) + 1 <= match.end():
                fields = {key: value or "" for key, value in match.groupdict().items()}
                yield _blamed(Sighting(code, match[0], **fields), _clean(log[max(at - _TRACEBACK, 0) : at]))


def _blamed(sighting: Sighting, above: str) -> Sighting:
    """The file in the loader's message is at fault, not the line that surfaced it."""
    frames = [frame for frame in _FRAME.finditer(above) if not any(part in frame[3] for part in _NOT_AT_FAULT)]
    if sighting.code == "numpy-abi":
        frames = [frame for frame in frames if frame[2] != "numpy"]
    named = _FRAME.search(sighting.file) or (_FRAME.search(sighting.library) if not sighting.file else None)
    culprit = named or (frames[-1] if frames and "/lib-dynload/" not in sighting.file else None)
    package = culprit[2].partition(".")[0] if culprit else ""
    return sighting._replace(package=package, frame=culprit[0] if culprit else "")
