"""Standard input and output, for the command line."""

import os
import sys
import time
from collections.abc import Sequence

from abiscan.errors import ScanError

MAX_LOG_BYTES = 1 << 30
_BAR_WIDTH, _QUIET_SECONDS, _REDRAW_SECONDS = 30, 0.5, 0.1


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR") or sys.stdout is None:
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def write(text: str, path: str | None, append: bool = False) -> None:
    data = text.encode("utf-8", "backslashreplace")
    try:
        if path not in (None, "-"):
            with open(str(path), "ab" if append else "wb") as file:
                file.write(data)
        elif sys.stdout is not None:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    except OSError as error:
        if path in (None, "-"):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python flushes it again at exit
        if not isinstance(error, BrokenPipeError):  # the reader has seen enough, and the exit status still tells
            raise ScanError(f"cannot write {path or 'the report'}: {error.strerror}") from None


def read_log(arguments: Sequence[str]) -> bytes:
    """Files, standard input, or the text itself."""
    if not arguments and (sys.stdin is None or sys.stdin.isatty()):
        raise ScanError("give a log file, pipe one in, or quote the error: `abiscan explain 'ImportError: ...'`")
    names = arguments or ["-"]
    if not all(name == "-" or os.path.exists(name) for name in names):
        if len(text := " ".join(names)) and len(text.split()) == 1:
            raise ScanError(f"{text}: no such file or finding code")
        return os.fsencode(text)
    return b"\n".join(map(_read_file, names))


def _read_file(name: str) -> bytes:
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_LOG_BYTES
            data = b"" if too_large else file.read(MAX_LOG_BYTES + 1)
    except OSError as error:
        raise ScanError(f"{name}: {error.strerror}") from None
    if too_large or len(data) > MAX_LOG_BYTES:
        raise ScanError(f"{name} is larger than the limit of {MAX_LOG_BYTES >> 30} GiB: pass its end with `tail`")
    return data


class ProgressBar:
    """On standard error, if that is a terminal and the work lasts."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr and sys.stderr.isatty() else float("inf")
        self._drawn = False

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() >= self._due and total:
            self._due, self._drawn = time.monotonic() + _REDRAW_SECONDS, True
            bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
            print(
                f"\rreading the image [{bar}] {done >> 20:,} of {total >> 20:,} MiB\x1b[K",
                end="",
                file=sys.stderr,
                flush=True,
            )

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
