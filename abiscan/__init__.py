"""Find the compiled extensions that will fail to load, why, and the command that cures it."""

from abiscan.api import explain, scan
from abiscan.errors import ScanError
from abiscan.model import Environment, Evidence, Finding, Fix, Module, Report, Skipped, Symbol
from abiscan.version import __version__

__all__ = [
    "Environment", "Evidence", "Finding", "Fix", "Module", "Report", "ScanError", "Skipped", "Symbol", "__version__",
    "explain", "scan",
]  # fmt: skip
