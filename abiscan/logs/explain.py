"""A log's report: its failures grouped by cause, and diagnosed from a scan where one is possible."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from abiscan.data.driver import driver_symbols
from abiscan.diagnosis.draft import Draft, finish
from abiscan.diagnosis.logged import LoggedFailure
from abiscan.environment.distribution import normalise
from abiscan.logs.causes import CAUSES
from abiscan.logs.parse import find_failures
from abiscan.logs.remark import remark_on
from abiscan.logs.repair import repair
from abiscan.model import Finding, Report
from abiscan.wording import basename

_CONSEQUENCES = ("extension-not-loaded", "missing-file")


def explain_log(log: bytes, scan: Callable[[str | None], Report | None]) -> Report:
    """`scan` is given the site-packages that the log names, if that exists here."""
    groups = _by_cause(find_failures(log))
    if not groups:
        return Report(remark=remark_on(log))
    frames = (each.frame for group in groups for each in group if each.frame and os.path.isfile(each.frame))
    scanned = scan(next((frame[: frame.index("-packages/") + 9] for frame in frames), None)) or Report()
    confirmed = {id(group): [each for each in scanned.findings if _explains(each, group)] for group in groups}
    findings = [replace(each, severity="error") for matches in confirmed.values() for each in matches[:1]]
    findings += finish(
        [_draft(group, bool(scanned.environments)) for group in groups if not confirmed[id(group)]], None
    )
    return replace(scanned, findings=tuple(dict.fromkeys(findings)))


def _by_cause(sightings: list[LoggedFailure]) -> list[list[LoggedFailure]]:
    symbols = repair(list(dict.fromkeys(each.symbol for each in sightings if each.code == "undefined-symbol")))
    direct = [
        each._replace(symbol=symbols.get(each.symbol, each.symbol))
        for each in sightings
        if each.code not in _CONSEQUENCES
    ]
    explained = {each.package for each in direct}
    for each in (_owned(each) for each in sightings if each.code in _CONSEQUENCES):
        if each and not explained & {each.package, ""}:
            direct.append(each)
    groups: dict[tuple[object, ...], list[LoggedFailure]] = {}
    first_of: dict[tuple[str, ...], tuple[object, ...]] = {}
    for each in direct:
        key: tuple[object, ...] = (
            each.code,
            each.package * (each.code != "numpy-abi"),
            bool(driver_symbols(each.library)),
        )
        # One missing symbol or library is one cause, wherever it surfaces.
        if detail := each.symbol or each.version or each.library:
            key = first_of.setdefault((each.code, detail), key)
        groups.setdefault(key, []).append(each)
    return [sorted(group, key=lambda each: not each.package) for group in groups.values()]


def _owned(sighting: LoggedFailure) -> LoggedFailure | None:
    """With the package that a consequence is about; None for an ordinary missing module."""
    if sighting.code == "extension-not-loaded":
        return sighting._replace(
            package=sighting.name.lower().strip("_") if len(sighting.name) > 2 else sighting.package or "torchvision"
        )
    top, last = sighting.name.partition(".")[0], sighting.symbol or sighting.name.rpartition(".")[2]
    looks_compiled = last.startswith("_") or last == top or last.endswith(("_cuda", "_ext", "_C"))
    is_own = sighting.package == top or not sighting.package or "." not in sighting.name
    return sighting._replace(package=top) if is_own and (looks_compiled or sighting.package == top) else None


def _explains(finding: Finding, group: Sequence[LoggedFailure]) -> bool:
    known = {*(symbol.name for symbol in finding.symbols), *finding.versions}
    known.update(map(basename, finding.libraries if finding.code == "missing-library" else ()))
    if any(known & {each.symbol, each.version, basename(each.library)} for each in group):
        return True
    same_package = any(f"/{group[0].package}{end}" in file for file in finding.files for end in "/.") and bool(
        group[0].package
    )
    return (
        same_package
        and finding.severity != "note"
        and not any(each.symbol and each.code == "undefined-symbol" for each in group)
    )


def _draft(group: Sequence[LoggedFailure], was_scanned: bool) -> Draft:
    first, diagnosis = group[0], CAUSES[group[0].code](group)
    if was_scanned:
        diagnosis.cause += ". The environment here does not show this: it has changed, or the job set other variables"
    is_binary = first.code == "undefined-symbol" and ".so" not in first.file
    files = [first.frame] if is_binary or not first.file else [each.file for each in group if each.file]
    return Draft(
        first.code,
        "error",
        f"loading {first.package} failed" if first.package else "a native load failed",
        diagnosis,
        [normalise(first.package)] * bool(first.package),
        list(dict.fromkeys(filter(None, files))),
        message=first.message,
        symbols=list(
            dict.fromkeys((each.symbol, each.version or None) for each in group if each.code == "undefined-symbol")
        ),
        versions=list(dict.fromkeys(each.version for each in group if each.code == "missing-version")),
    )
