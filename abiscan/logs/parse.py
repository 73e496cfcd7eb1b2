"""Finds each native failure in a log, once."""

import re
from collections.abc import Iterator
from itertools import chain

from abiscan.diagnosis.logged import LoggedFailure
from abiscan.errors import ScanError
from abiscan.logs.patterns import FORMS
from abiscan.logs.sieve import Sieve, Window, squeezed
from abiscan.logs.text import plain_text, require_text
from abiscan.wording import basename

MAX_FAILURES = 500
_TRACEBACK = 6000  # how far above a message its frames are looked for
_EDGE = 500  # a message this near to a window's edge may be cut short, and the next window has it whole
_SAME_MESSAGE = 1000
_FRAME = re.compile(r"(/[^\s\"':]{0,300}?)/(?:site|dist)-packages/(?:[^/\s\"]+\.egg/)?([\w.]+)([^\s\"':]*)")
# Files that load or look up native code on behalf of their caller.
_NOT_AT_FAULT = ("/_ops.py", "/_classes.py", "/_multiarray_umath.py", "/library.py", "/_library/")


def log_bytes(log: str | bytes | BaseException) -> bytes:
    """Turn what the API was given into the bytes that a log file would hold."""
    if isinstance(log, BaseException):
        log = _printed(log)
    if isinstance(log, str):
        return log.encode("utf-8", "replace")
    return log


def _printed(error: BaseException) -> str:
    """Print an exception and its chain. `raise ... from None` often hides the loader's message, so that is kept too."""
    import traceback

    links: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is each for each in links):
        links.append(link)
        link = link.__cause__ or link.__context__
    return "\n".join("".join(traceback.format_exception(each, chain=False)) for each in reversed(links))


def find_failures(log: bytes) -> list[LoggedFailure]:
    """List the distinct failures, in the log's order. Raises ScanError for a log that is empty or not text."""
    require_text(log, "the log")
    if not log or log.isspace():
        raise ScanError("the log is empty. Errors go to standard error, so pipe with `2>&1 |`")
    sieve = Sieve(log)
    found: dict[LoggedFailure, LoggedFailure] = {}
    for window in sieve.windows():
        text = " ".join(plain_text(window.data).split())
        messages = list(_messages(text, window))
        # Where two wordings give the same facts, the one that comes first in FORMS has the better traceback.
        new: dict[LoggedFailure, tuple[int, LoggedFailure]] = {}
        for at, failure in _without_other_candidates(messages):
            facts = failure._replace(message="")
            if facts in found or facts in new:
                continue
            # pytest's summary repeats a message as far as it fits, which may be to the middle of a symbol.
            if text.startswith(("...", "\u2026"), at + len(failure.message)):
                others = chain(found.values(), (other for _, other in messages))
                if any(other != failure and other.message.startswith(failure.message) for other in others):
                    continue
            new[facts] = (at, failure)
        for facts, (at, failure) in sorted(new.items(), key=lambda item: item[1]):
            found[facts] = _blamed(failure, text[max(at - _TRACEBACK, 0) : at + len(failure.message)])
            if len(found) == MAX_FAILURES:
                return list(found.values())
        for message in {failure.message for _, failure in messages}:
            sieve.skip_repeats_of(message, window)
    return list(found.values())


def _messages(text: str, window: Window) -> Iterator[tuple[int, LoggedFailure]]:
    """Yield each known message with its offset."""
    first = _EDGE if window.cut_at_start else 0
    last = len(text) - _EDGE if window.cut_at_end else len(text)
    letters = squeezed(text.encode("utf-8", "replace"))
    for trigger, code, pattern in FORMS:
        if squeezed(trigger.encode()) not in letters:
            continue
        for match in re.finditer(pattern, text):
            if first <= match.start() and match.end() <= last:
                yield match.start(), LoggedFailure(code, match[0], **match.groupdict(""))


def _without_other_candidates(messages: list[tuple[int, LoggedFailure]]) -> Iterator[tuple[int, LoggedFailure]]:
    """Leave out a missing library that was found after all, by a package that lists every place that it tried."""
    opened: dict[str, list[int]] = {}
    for at, failure in messages:
        if failure.file and failure.code != "missing-library":
            opened.setdefault(basename(failure.file), []).append(at)
    for at, failure in messages:
        elsewhere = opened.get(basename(failure.library), []) if failure.code == "missing-library" else []
        if not any(abs(at - other) < _SAME_MESSAGE for other in elsewhere):
            yield at, failure


def _blamed(failure: LoggedFailure, text: str) -> LoggedFailure:
    """Name the package at fault: that of the file in the message, or else of the last frame above it."""
    culprit = _FRAME.search(failure.file or failure.library)
    if culprit is None and "/lib-dynload/" not in failure.file:
        for frame in _FRAME.finditer(text):
            is_messenger = failure.code == "numpy-abi" and frame[2] == "numpy"
            if not is_messenger and not any(part in frame[3] for part in _NOT_AT_FAULT):
                culprit = frame
    if culprit is None:
        return failure
    return failure._replace(package=culprit[2].partition(".")[0], frame=culprit[0])
