"""Finds each native failure in a log, once. Plain searches find the places; patterns run only there."""

import re
from collections.abc import Iterator

from abiscan.diagnosis.logged import LoggedFailure
from abiscan.errors import ScanError
from abiscan.logs.patterns import CONTEXT, FORMS

MAX_SIGHTINGS = 500
_BEFORE, _AFTER, _TRACEBACK = 600, 4500, 6000
_COLOUR = re.compile(
    r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|\u241b|\ufffd)?\[[0-9;]{0,20}[mK](?![a-z]{2})|\x1b\[[0-9;]{0,20}[A-Za-z]"
)
_BREAK = re.compile(r"\\r|\\n")  # inside a JSON or repr() string
_FRAME = re.compile(r"(/[^\s\"':]{0,300}?)/(?:site|dist)-packages/(?:[^/\s\"]+\.egg/)?([\w.]+)([^\s\"':]*)")
_NOT_AT_FAULT = ("/_ops.py", "/_classes.py", "/_multiarray_umath.py", "/library.py", "/_library/")


def log_bytes(log: str | bytes) -> bytes:
    """Turn what the API was given into the bytes that a log file would hold."""
    return log.encode("utf-8", "replace") if isinstance(log, str) else log


def find_failures(log: bytes) -> list[LoggedFailure]:
    if log.startswith((b"\xff\xfe", b"\xfe\xff")) or log[:4096].count(0) > max(len(log[:4096]) // 3, 1):
        raise ScanError("the log is not UTF-8 text; if it is UTF-16, convert it with `iconv -f utf-16 -t utf-8`")
    if log.startswith((b"\x1f\x8b", b"PK\3\4", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")):
        raise ScanError("the log is compressed: unpack it, as in `zcat LOG | abiscan explain`")
    if not log or log.isspace():
        raise ScanError("the log is empty. Errors go to standard error, so pipe with `2>&1 |`")
    log = log.replace(b"\xc2\xa0", b" ")  # web pages paste spaces as no-break ones
    found: dict[tuple[str, ...], tuple[int, LoggedFailure]] = {}
    for trigger in dict.fromkeys(form.trigger for form in FORMS):
        for at in _distinct_places(log, trigger):
            for sighting in _read_around(log, at, trigger):
                found.setdefault((sighting.code, *sighting[2:7]), (at, sighting))
            if len(found) >= MAX_SIGHTINGS:
                break
    return [sighting for _, sighting in sorted(found.values())]


def _distinct_places(log: bytes, trigger: bytes) -> Iterator[int]:
    """Ranks repeat one message, behind different timestamps."""
    needs = CONTEXT.get(trigger)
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
    return text.replace("\\_", "_").replace("\\'", "'").replace('\\"', '"').replace("\r", "\n")


def _read_around(log: bytes, at: int, trigger: bytes) -> Iterator[LoggedFailure]:
    before = _clean(log[max(at - _BEFORE, 0) : at])
    text = before + _clean(log[at : at + _AFTER].partition(b"\n\n")[0])
    near = len(before) + 500
    for _, code, pattern in (form for form in FORMS if form.trigger == trigger):
        for match in re.compile(pattern).finditer(text, max(before.rfind("\n"), 0)):
            if match.start() > near:
                break
            if match.start() <= len(before) + 1 <= match.end():
                fields = {key: value or "" for key, value in match.groupdict().items()}
                yield _blamed(LoggedFailure(code, match[0], **fields), _clean(log[max(at - _TRACEBACK, 0) : at]))


def _blamed(sighting: LoggedFailure, above: str) -> LoggedFailure:
    """The file in the loader's message is at fault, not the line that surfaced it."""
    frames = [frame for frame in _FRAME.finditer(above) if not any(part in frame[3] for part in _NOT_AT_FAULT)]
    if sighting.code == "numpy-abi":
        frames = [frame for frame in frames if frame[2] != "numpy"]
    named = _FRAME.search(sighting.file) or (_FRAME.search(sighting.library) if not sighting.file else None)
    culprit = named or (frames[-1] if frames and "/lib-dynload/" not in sighting.file else None)
    package = culprit[2].partition(".")[0] if culprit else ""
    return sighting._replace(package=package, frame=culprit[0] if culprit else "")
