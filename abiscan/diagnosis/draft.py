"""A finding before its symbols are demangled, which is done once for a whole report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from abiscan.diagnosis.demangle import demangle
from abiscan.model import SEVERITIES, Evidence, Finding, Fix, Severity, Symbol


@dataclass
class Diagnosis:
    summary: str  # the part of the headline after the colon
    cause: str
    fixes: list[Fix]
    evidence: list[Evidence] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)


class Draft(NamedTuple):
    code: str
    severity: Severity
    outcome: str  # the part of the headline before the colon
    diagnosis: Diagnosis
    distributions: Sequence[str] = ()
    files: Sequence[str] = ()
    modules: Sequence[str] = ()
    message: str | None = None
    symbols: Sequence[tuple[str, str | None]] = ()
    versions: Sequence[str] = ()
    twin: tuple[str, str, str] | None = None  # the symbol needed, the one offered in its place, and by what


def finish(drafts: Sequence[Draft], environment: int | None) -> list[Finding]:
    names = [name for draft in drafts for name, _ in draft.symbols] + [draft.twin[1] for draft in drafts if draft.twin]
    readable = demangle(names)
    findings = [
        Finding(
            code=draft.code,
            severity=draft.severity,
            headline=_clip(f"{draft.outcome}: {draft.diagnosis.summary}"),
            cause=draft.diagnosis.cause,
            distributions=tuple(draft.distributions),
            files=tuple(draft.files),
            libraries=tuple(dict.fromkeys(draft.diagnosis.libraries)),
            loader_message=draft.message,
            symbols=tuple(Symbol(name, readable[name], version) for name, version in draft.symbols),
            fixes=tuple(dict.fromkeys(draft.diagnosis.fixes)),
            evidence=(*_symbol_evidence(draft, readable), *draft.diagnosis.evidence),
            versions=tuple(draft.versions),
            modules=tuple(draft.modules),
            environment=environment,
        )
        for draft in drafts
    ]
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def _symbol_evidence(draft: Draft, readable: dict[str, str]) -> list[Evidence]:
    if not draft.symbols:
        return []
    from abiscan.diagnosis.signature import contrast, shorten

    more = f"and {len(draft.symbols) - 1} more" if len(draft.symbols) > 1 else ""
    if draft.twin:
        needed, offered = contrast(readable[draft.twin[0]], readable[draft.twin[1]])
        return [Evidence("needs", needed, more), Evidence("has", offered, draft.twin[2])]
    name, version = draft.symbols[0]
    return [Evidence("needs", shorten(readable[name]) + (f", version {version}" if version else ""), more)]


def _clip(headline: str) -> str:
    return headline if len(headline) <= 200 else headline[:197] + "..."
