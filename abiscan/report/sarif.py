"""The report as SARIF 2.1.0, within the limits of GitHub's code scanning."""

import json
from urllib.parse import quote

from abiscan.data.codes import CODES
from abiscan.model import Finding, Report
from abiscan.report.escape import printable
from abiscan.report.locations import Locator
from abiscan.report.summary import shown
from abiscan.report.text import finding_lines
from abiscan.version import __version__


def render(report: Report, verbosity: int) -> str:
    """Write one run, with a rule for each code and a result for each finding."""
    locator = Locator()
    rules = [
        {
            "id": name,
            "shortDescription": {"text": code.title},
            "fullDescription": {"text": code.meaning},
            "help": {"text": code.remedy},
        }
        for name, code in CODES.items()
    ]
    notifications = [
        {"level": level, "message": _message(printable(str(each)))}
        for level, items in (("error", report.unscanned), ("warning", report.skipped))
        for each in items
    ]
    run = {
        "tool": {"driver": {"name": "abiscan", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not report.unscanned, "toolExecutionNotifications": notifications}],
        "results": [_result(report, finding, locator) for finding in shown(report, verbosity)],
    }
    document = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(document, indent=2) + "\n"


def _result(report: Report, finding: Finding, locator: Locator) -> dict[str, object]:
    path, line, length = locator.find(finding) or locator.fallback()
    region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": length + 1}
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message("\n".join([f"{printable(finding.headline)}.", *list(finding_lines(report, finding))[1:]])),
        "locations": [
            {"physicalLocation": {"artifactLocation": {"uri": quote(path, errors="replace")}, "region": region}}
        ],
    }


def _message(text: str) -> dict[str, str]:
    """Escape a message, in which brackets would start a link and braces a placeholder."""
    return {"text": text.replace("[", "\\[").replace("]", "\\]").replace("{", "{{").replace("}", "}}")}
