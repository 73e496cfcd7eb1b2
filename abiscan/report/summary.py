"""What every format says about a report as a whole."""

import os

from abiscan.model import Environment, Finding, Report
from abiscan.wording import counted


def shown(report: Report, verbosity: int) -> list[Finding]:
    return [finding for finding in report.findings if finding.severity != "note" or verbosity > 0]


def nearby(path: str) -> str:
    """A host path, from the working directory if it lies below that."""
    try:
        return path.removeprefix(os.getcwd().rstrip("/") + "/") if os.getcwd() != "/" else path
    except OSError:
        return path


def place(environment: Environment) -> str:
    return f"{environment.prefix or '/'} in {environment.image}" if environment.image else nearby(environment.prefix)


def describe(environment: Environment) -> str:
    if not environment.path:
        return place(environment)
    machine = environment.machine.replace("_", "-")
    return f"Python {environment.version}, {environment.libc}, {machine}, {place(environment)}"


def short_path(report: Report, finding: Finding, path: str) -> str:
    """From the sys.path entry that holds it."""
    entries = report.environments[finding.environment].path if finding.environment is not None else ()
    return min((path.removeprefix(f"{entry}/") for entry in entries), key=len, default=path)


def totals(report: Report) -> str:
    errors, warnings = report.count("error"), report.count("warning")
    parts = [counted(errors, "error") if errors else "no errors"]
    parts += [counted(warnings, "warning")] * bool(warnings)
    parts += [f"{report.ignored} ignored"] * bool(report.ignored)
    parts += [f"{len(report.skipped)} skipped"] * bool(report.skipped)
    text = ", ".join(parts)
    if not report.environments:
        return text
    distributions = counted(sum(each.distributions for each in report.environments), "distribution")
    where = (
        describe(report.environments[0])
        if len(report.environments) == 1
        else counted(len(report.environments), "environment")
    )
    return f"{text} in {counted(len(report.modules), 'module')} of {distributions} ({where})"
