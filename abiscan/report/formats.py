"""The formats by name. Each is imported only when it is asked for."""

from importlib import import_module

from abiscan.model import Report
from abiscan.report import text

_MODULES = {"json": "json_format", "markdown": "markdown", "github": "github", "sarif": "sarif"}
FORMATS = ("text", *_MODULES)


def render(report: Report, form: str, verbosity: int, colour: bool) -> str:
    """Write the report in one of FORMATS. Verbosity is -1 for -q, and otherwise counts the -v options."""
    if form == "text":
        return text.render(report, verbosity, colour)
    rendered: str = import_module(f"abiscan.report.{_MODULES[form]}").render(report, verbosity)
    return rendered
