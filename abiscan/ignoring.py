"""Findings that the user has chosen to live with: `--ignore` and `--baseline`."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from abiscan.config import nearest, read_text
from abiscan.data.codes import CODES
from abiscan.environment.distribution import normalise
from abiscan.errors import ScanError
from abiscan.model import SEVERITIES, Finding, Report
from abiscan.report.json_format import SCHEMA, finding_fields

Fact = tuple[str, str, str]  # a code, a distribution, and one symbol, library or version


class Ignores:
    def __init__(self, rules: Sequence[str], baseline: str | os.PathLike[str] | None) -> None:
        self._rules = [_parse(part.strip()) for rule in rules for part in rule.split(",") if part.strip()]
        self._known = _read_baseline(os.fspath(baseline)) if baseline else {}

    def apply(self, report: Report) -> Report:
        kept = tuple(finding for finding in report.findings if not self._covers(finding))
        ignored = sum(each.severity != "note" for each in report.findings) - sum(
            each.severity != "note" for each in kept
        )
        return replace(report, findings=kept, ignored=ignored)

    def _covers(self, finding: Finding) -> bool:
        patterns = [name for code, name in self._rules if code in (None, finding.code)]
        # A finding may join several distributions or missing libraries, and each of them has to be named.
        dists = [any(fnmatchcase(name, normalise(each)) for each in patterns) for name in finding.distributions]
        libraries = [any(_is_library(name, each) for each in patterns) for name in finding.libraries]
        by_library = all if finding.code == "missing-library" else any
        if "*" in patterns or (dists and all(dists)) or (libraries and by_library(libraries)):
            return True
        rank = SEVERITIES.index(finding.severity)
        return bool(self._known) and all(
            self._known.get(fact, rank + 1) <= rank for fact in _facts(finding_fields(finding))
        )


def _parse(rule: str) -> tuple[str | None, str]:
    """`CODE`, `NAME` or `CODE:NAME`, as a code and a pattern."""
    first, colon, name = rule.partition(":")
    code = normalise(first.strip())
    if code in CODES:
        return code, name.strip() or "*"
    if close := nearest(code, CODES, 0.0 if colon else 0.8):
        hint = "" if colon else f" (for a distribution of that name, write `{close}:{rule}`)"
        raise ScanError(f"there is no finding code `{first}`; did you mean `{close}`?{hint}")
    return None, rule


def _is_library(name: str, pattern: str) -> bool:
    """`libGL`, `libGL.so` and `libGL.so.1` all name libGL.so.1."""
    return fnmatchcase(file := name.rpartition("/")[2], pattern) or file.startswith(f"{pattern}.")


def _facts(finding: dict[str, Any]) -> Iterable[Fact]:
    """What a finding is about, with no path in it, so that it holds wherever the environment has moved."""
    details = [symbol["name"] for symbol in finding["symbols"]] + list(finding.get("versions", ()))
    details = details or [library.rpartition("/")[2] for library in finding["libraries"]] or [""]
    return [(finding["code"], name, detail) for name in finding["distributions"] or [""] for detail in details]


def _read_baseline(path: str) -> dict[Fact, int]:
    """Each fact, with the rank of the worst severity that it had."""
    known: dict[Fact, int] = {}
    try:
        document = json.loads(read_text(path))
        if document["schema"] > SCHEMA:
            raise ScanError(f"{path} has schema {document['schema']}, and this abiscan reads {SCHEMA}: upgrade it")
        for finding in document["findings"]:
            rank = SEVERITIES.index(finding["severity"])
            known.update({fact: min(rank, known.get(fact, rank)) for fact in _facts(finding)})
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = (
            f"it is not valid JSON ({error})"
            if isinstance(error, json.JSONDecodeError)
            else "it is not an abiscan report"
        )
        raise ScanError(f"{path}: {reason}. Make one with `abiscan --baseline '' --format json -o {path}`") from None
    return known
