"""The facts behind a Cython fault, as `Fault.details` holds them."""

from enum import Enum, auto
from typing import NamedTuple


class Difference(Enum):
    MODULE_ABSENT = auto()
    CLASS_ABSENT = auto()
    CLASS_SHRANK = auto()
    CLASS_GREW = auto()  # only a suspicion, unless the importer was compiled to refuse it
    FUNCTION_ABSENT = auto()  # or variable
    SIGNATURE = auto()


class Mismatch(NamedTuple):
    """A module was compiled against another build of the module that it imports from."""

    difference: Difference
    module: str  # the exporter, as the importer names it
    path: str  # the exporter's file or, for an absent module, that of the nearest package above it
    name: str = ""  # of the class, function or variable; empty if it could not be told from the text after it
    expected: int | str | None = None  # the size or signature that the importer was compiled with
    found: int | str | None = None  # the exporter's; None if it has none, or its signature could not be read
