"""scan(), explain() and why(): the whole pipeline on one page."""

import gc
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from abiscan.config import Options
from abiscan.errors import ScanError
from abiscan.model import Report, Skipped

if TYPE_CHECKING:
    from abiscan.why import Answer

Path = str | os.PathLike[str]


def scan(
    *targets: Path,
    python: Path | None = None,
    env: Mapping[str, str] | None = None,
    platform: str | None = None,
    ignore: Sequence[str] = (),
    baseline: Path | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Scan environments, packages, wheels or images; with no target, the active environment.

    The options are those of the command line, but pyproject.toml is not read. `progress` is told the bytes read and
    the bytes in all of an image. Raises ScanError if nothing could be scanned; where only some targets could not,
    they are in `Report.unscanned`.
    """
    from abiscan.diagnosis.verdict import examine
    from abiscan.sources.targets import batches, resolve

    started, report, ignores = time.perf_counter(), Report(), None
    if ignore or baseline:
        from abiscan.ignoring import Ignores

        ignores = Ignores([ignore] if isinstance(ignore, str) else ignore, baseline)
    options = Options(python=os.fspath(python) if python else None, env=env or {}, platform=platform)
    for batch in batches([os.fspath(target) for target in targets]):
        try:
            with _scanning() as cleanup:
                for selection in resolve(batch, options, cleanup, progress or (lambda done, total: None)):
                    report += examine(selection, len(report.environments))
        except ScanError as error:
            name = batch[0] if len(batch) == 1 and batch[0] not in str(error) else ""
            report += Report(unscanned=(Skipped(name, str(error)),))
    if not report.environments:
        raise ScanError("; ".join(map(str, report.unscanned)))
    return replace(ignores.apply(report) if ignores else report, seconds=time.perf_counter() - started)


def explain(log: str | bytes, *, python: Path | None = None, env: Mapping[str, str] | None = None) -> Report:
    """Diagnose the native failures in the text of a log.

    If the log's environment exists here, or `python` names one, that is scanned for the full answer.
    """
    from abiscan.logs.explain import explain_log
    from abiscan.logs.parse import log_bytes

    def scan_nearby(prefix: str | None) -> Report | None:
        if python:
            return scan(python=python, env=env)
        try:
            return scan(prefix, env=env) if prefix else None
        except ScanError:
            return None

    started = time.perf_counter()
    report = explain_log(log_bytes(log), scan_nearby)
    return replace(report, seconds=time.perf_counter() - started)


def why(name: str, target: str | None, python: str | None, env: Mapping[str, str], platform: str | None) -> "Answer":
    from abiscan.sources.targets import resolve
    from abiscan.why import answer

    if target is None and ".so" in name and os.path.isfile(name):
        target = name = os.path.abspath(name)
    with _scanning() as cleanup:
        selections = resolve(
            [target] if target else [],
            Options(python=python, env=env, platform=platform),
            cleanup,
            lambda done, total: None,
        )
        return answer(next(selections), name)


@contextmanager
def _scanning() -> Iterator[ExitStack]:
    """A scan makes many objects and almost no garbage, so the collector would only slow it down."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with ExitStack() as cleanup:
            yield cleanup
    except OSError as error:  # a file that vanished or failed while it was being read
        raise ScanError(": ".join(map(str, filter(None, [error.filename, error.strerror or error])))) from None
    finally:
        if was_enabled:
            gc.enable()
