"""One fix before it is spelled for a shell or a Dockerfile."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from abiscan.remedy.actions import SetVariable
from abiscan.remedy.tools import Command


class Place(Enum):
    """Where a step's commands run. That matters only for an image."""

    ENVIRONMENT = auto()
    SOURCE = auto()  # the project that the image is built from
    SHELL = auto()


class Step(NamedTuple):
    summary: str
    commands: Sequence[Command] = ()
    remark: str = ""  # follows the summary, even where two steps are joined
    place: Place = Place.ENVIRONMENT
    variable: SetVariable | None = None  # to set after the commands
