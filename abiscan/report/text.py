"""The report for a terminal."""

import textwrap
from collections.abc import Callable, Iterator

from abiscan.model import Finding, Report
from abiscan.report.escape import printable
from abiscan.report.summary import describe, short_path, shown, totals

_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "bold": "1", "dim": "2", "command": "32"}
_PAIRED = ("needs", "has")
_WIDTH, _INDENT, _MOST_SKIPPED = 110, 9, 5

Paint = Callable[[str, str], str]


def _plain(text: str, style: str) -> str:
    return printable(text)


def _coloured(text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{printable(text)}\x1b[0m" if text and style else printable(text)


def render(report: Report, verbosity: int = 0, colour: bool = False) -> str:
    paint, findings = _coloured if colour else _plain, shown(report, verbosity)
    blocks, closing, several = [], [], len(report.environments) > 1
    for number in [None, *range(len(report.environments))]:
        own = [
            "\n".join(finding_lines(report, each, verbosity, paint)) for each in findings if each.environment == number
        ]
        if number is not None and several and own:
            blocks.append(paint(describe(report.environments[number]), "bold"))
        elif number is not None and several and verbosity >= 0:
            closing.append(paint(f"{describe(report.environments[number])}: no errors", ""))
        blocks += own
    skipped = report.skipped if verbosity > 0 else report.skipped[:_MOST_SKIPPED]
    closing += [f"{paint('skipped', 'warning')} {paint(str(each), '')}" for each in skipped]
    if report.remark:
        closing += textwrap.wrap(report.remark, _WIDTH)
    elif report.environments and (verbosity >= 0 or findings):
        closing.append(paint(f"{totals(report)} in {report.seconds:.1f} s", "bold" if findings else ""))
    blocks += ["\n".join(closing)] * bool(closing)
    text = "\n\n".join(blocks) if findings else "\n".join(blocks)
    return text + "\n" if text else ""


def finding_lines(report: Report, finding: Finding, verbosity: int = 0, paint: Paint = _plain) -> Iterator[str]:
    yield paint(f"{finding.severity}[{finding.code}]", finding.severity) + paint(f": {finding.headline}", "bold")
    files = finding.files if verbosity > 1 else finding.files[:1]
    for path in files:
        more = f"  and {len(finding.files) - len(files)} more" * (len(finding.files) > len(files))
        yield f"  {paint('-->', 'dim')} {paint(short_path(report, finding, path), '')}{paint(more, 'dim')}"
    column = max(
        (len(each.text) for each in finding.evidence if each.remark and len(each.text) <= 72 and each.label in _PAIRED),
        default=0,
    )
    for each in finding.evidence:
        remark = (
            " " * (column - len(each.text)) * (each.label in _PAIRED) + "  " + paint(each.remark, "dim")
            if each.remark
            else ""
        )
        yield f"  {paint(f'{each.label:6}', 'dim')} {paint(each.text, '')}{remark}"
    if verbosity > 0 and finding.loader_message:
        yield f"  {paint('says  ', 'dim')} {paint(finding.loader_message, '')}"
    yield from _wrapped("cause ", finding.cause, paint)
    for number, fix in enumerate(finding.fixes if verbosity > 0 else finding.fixes[:3]):
        yield from _wrapped("   or " if number else "fix   ", fix.summary + ":" * bool(fix.command), paint)
        if fix.command:
            yield " " * (_INDENT + 2) + paint(fix.command, "command")  # never wrapped, so that it can be pasted


def _wrapped(label: str, text: str, paint: Paint) -> Iterator[str]:
    for line in textwrap.wrap(printable(text), _WIDTH - _INDENT, break_long_words=False, break_on_hyphens=False):
        yield f"  {paint(label, 'dim')} {line}"
        label = " " * len(label)
