"""One native failure as a log words it."""

from typing import NamedTuple


class LoggedFailure(NamedTuple):
    code: str
    message: str
    file: str = ""  # the one that the loader names as the user
    library: str = ""
    symbol: str = ""
    version: str = ""
    name: str = ""  # whatever else the message singles out
    package: str = ""  # the import package at fault
    frame: str = ""  # the last installed file in the traceback above it
