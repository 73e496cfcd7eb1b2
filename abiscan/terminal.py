"""Standard input and output, for the command line."""

import io
import os
import sys
import time
from collections.abc import Sequence

from abiscan.errors import ScanError

MAX_LOG_BYTES = 1 << 30
_READ_BYTES = 1 << 20
_BAR_WIDTH = 30
_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


def wants_colour() -> bool:
    """Say whether standard output should be coloured."""
    if os.environ.get("NO_COLOR") or sys.stdout is None:
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def write(text: str, path: str | None = None, append: bool = False) -> None:
    """Write to a file, or to standard output if `path` is None or `-`."""
    data = text.encode("utf-8", "backslashreplace")
    try:
        if path is None or path == "-":
            _write_stdout(data)
        elif append:
            with open(path, "ab") as file:
                file.write(data)
        else:
            from abiscan.report.saving import save

            save(path, data)
    except BrokenPipeError:
        pass  # the reader has seen enough, and the exit status still tells
    except OSError as error:
        raise ScanError(f"cannot write {path or 'the report'}: {error.strerror}") from None


def _write_stdout(data: bytes) -> None:
    if sys.stdout is None:
        return
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python flushes it again at exit
        raise


def read_log(arguments: Sequence[str]) -> bytes:
    """Read the log that the arguments give: files, standard input, or the text itself."""
    if not arguments and (sys.stdin is None or sys.stdin.isatty()):
        raise ScanError("give a log file, pipe one in, or quote the error: `abiscan explain 'ImportError: ...'`")
    names = arguments or ["-"]
    texts = [name for name in names if name != "-" and not os.path.exists(name)]
    missing = [text for text in texts if not _is_error_text(text)]
    if not missing:
        return b"\n".join(os.fsencode(name) if name in texts else _read_file(name) for name in names)
    unquoted = " ".join(names)
    if len(missing) == len(texts) and _is_error_text(unquoted):
        return os.fsencode(unquoted)
    raise ScanError(f"{missing[0]}: no such file, finding code or known error message")


def _is_error_text(text: str) -> bool:
    """Tell a pasted message from the name of a file that is not there."""
    from abiscan.logs.parse import find_failures

    if ": " in text or "\n" in text:
        return True
    return " " in text.strip() and bool(find_failures(os.fsencode(text)))


def _read_file(name: str) -> bytes:
    from abiscan.logs.text import require_text

    label = "standard input" if name == "-" else name
    too_large = ScanError(f"{label} is larger than the limit of {MAX_LOG_BYTES >> 30} GiB: pass its end with `tail`")
    data = io.BytesIO()
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            if os.fstat(file.fileno()).st_size > MAX_LOG_BYTES:
                raise too_large
            while piece := file.read(_READ_BYTES):  # read(limit) would reserve the whole limit
                data.write(piece)
                if data.tell() > MAX_LOG_BYTES:
                    raise too_large
    except OSError as error:
        raise ScanError(f"{label}: {error.strerror}") from None
    log = data.getvalue()
    require_text(log, label)
    return log


class ProgressBar:
    """Shows progress on standard error, if that is a terminal and the work lasts."""

    def __init__(self) -> None:
        self._wanted = sys.stderr is not None and sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS
        self._drawn = False

    def __call__(self, done: int, total: int) -> None:
        """Show how many bytes of an image are read."""
        self._show("reading the image", done, total, f"{done >> 20:,} of {total >> 20:,} MiB")

    def count(self, doing: str, done: int, total: int) -> None:
        """Show how many parts of some other work are done."""
        self._show(doing, done, total, f"{done} of {total}")

    def _show(self, doing: str, done: int, total: int, figures: str) -> None:
        if not self._wanted or not total or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REDRAW_SECONDS
        self._drawn = True
        bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
        self._draw(f"{doing} [{bar}] {figures}")

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
