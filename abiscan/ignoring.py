"""Findings that the user has chosen to live with: `--ignore` and `--baseline`."""

import json
import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from abiscan.config import nearest, read_text
from abiscan.data.codes import CODES
from abiscan.diagnosis.findings import Diagnosis
from abiscan.environment.distribution import normalise
from abiscan.errors import ScanError
from abiscan.model import SEVERITIES
from abiscan.report.json_format import SCHEMA
from abiscan.wording import basename

Fact = tuple[str, str, str]  # a code, a distribution, and one symbol, library or version


class Ignores:
    def __init__(self, rules: Sequence[str], baseline: str | os.PathLike[str] | None) -> None:
        self._rules = [_parse(part.strip()) for rule in rules for part in rule.split(",") if part.strip()]
        self._known = _read_baseline(os.fspath(baseline)) if baseline else {}

    def split(self, diagnoses: Iterable[Diagnosis]) -> tuple[list[Diagnosis], list[Diagnosis]]:
        """Return those that are kept, and those that are ignored."""
        kept, ignored = [], []
        for diagnosis in diagnoses:
            if self._is_named(diagnosis) or self._is_in_baseline(diagnosis):
                ignored.append(diagnosis)
            else:
                kept.append(diagnosis)
        return kept, ignored

    def _is_named(self, diagnosis: Diagnosis) -> bool:
        """A finding may join several distributions or missing libraries, and each of them has to be named."""
        symptom = diagnosis.symptom
        patterns = [name for code, name in self._rules if code in (None, symptom.code)]
        named = [any(fnmatchcase(name, normalise(each)) for each in patterns) for name in symptom.distributions]
        if "*" in patterns or (named and all(named)):
            return True
        libraries = [any(_is_library(name, each) for each in patterns) for name in diagnosis.libraries]
        if symptom.code == "missing-library":
            return bool(libraries) and all(libraries)
        return any(libraries)

    def _is_in_baseline(self, diagnosis: Diagnosis) -> bool:
        symptom = diagnosis.symptom
        details = [*(name for name, _ in symptom.symbols), *symptom.versions]
        # Of a missing library only its name counts, whichever others turn out to be behind it.
        libraries = symptom.libraries if symptom.code == "missing-library" else diagnosis.libraries
        rank = SEVERITIES.index(symptom.severity)
        facts = _facts(symptom.code, symptom.distributions, details, libraries)
        return all(fact in self._known and self._known[fact] <= rank for fact in facts)


def _parse(rule: str) -> tuple[str | None, str]:
    """Split `CODE`, `NAME` or `CODE:NAME` into a code and a pattern."""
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


def _facts(code: str, distributions: Sequence[str], details: Sequence[str], libraries: Sequence[str]) -> list[Fact]:
    """List what a finding is about, with no path in it, so that it holds wherever the environment has moved."""
    details = details or list(map(basename, libraries)) or [""]
    return [(code, name, detail) for name in distributions or [""] for detail in details]


def _read_baseline(path: str) -> dict[Fact, int]:
    """Read each fact, with the rank of the worst severity that it had."""
    known: dict[Fact, int] = {}
    try:
        document = json.loads(read_text(path))
        if document["schema"] > SCHEMA:
            raise ScanError(f"{path} has schema {document['schema']}, and this abiscan reads {SCHEMA}: upgrade it")
        for finding in document["findings"]:
            rank = SEVERITIES.index(finding["severity"])
            details = [*(symbol["name"] for symbol in finding["symbols"]), *finding.get("versions", ())]
            for fact in _facts(finding["code"], finding["distributions"], details, finding["libraries"]):
                known[fact] = min(rank, known.get(fact, rank))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = (
            f"it is not valid JSON ({error})"
            if isinstance(error, json.JSONDecodeError)
            else "it is not an abiscan report"
        )
        raise ScanError(f"{path}: {reason}. Make one with `abiscan --baseline '' --format json -o {path}`") from None
    return known
