"""GitHub Actions annotations, one for each finding."""

from abiscan.model import Report
from abiscan.report.escape import printable
from abiscan.report.locations import Locator
from abiscan.report.summary import shown, totals
from abiscan.report.text import finding_lines

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def render(report: Report, verbosity: int) -> str:
    """Write a workflow command for each finding, and then the summary."""
    locator = Locator()
    lines = []
    for finding in shown(report, verbosity):
        properties = {"title": f"abiscan: {finding.code}"}
        if location := locator.find(finding):
            properties = {"file": location.path, "line": str(location.line)} | properties
        body = [printable(finding.headline), *list(finding_lines(report, finding, verbosity))[1:]]
        listed = ",".join(f"{key}={_property(value)}" for key, value in properties.items())
        lines.append(f"::{_COMMANDS[finding.severity]} {listed}::{_data(body)}")
    lines += [f"::error title=abiscan%3A could not scan::{_data([printable(str(each))])}" for each in report.unscanned]
    lines += [f"::warning title=abiscan%3A skipped::{_data([printable(str(each))])}" for each in report.skipped]
    # The runner also obeys an older form of command, anywhere in a line.
    summary = printable(report.remark or totals(report, verbosity))
    lines.append(f"abiscan: {summary}".replace("##[", "## ["))
    return "\n".join(lines) + "\n"


def _data(lines: list[str]) -> str:
    """Escape lines as a workflow command's message."""
    return "%0A".join(line.replace("%", "%25") for line in lines)


def _property(value: str) -> str:
    """Escape the value of a workflow command's property."""
    return _data([printable(value)]).replace(":", "%3A").replace(",", "%2C")
