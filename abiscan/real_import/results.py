"""What a child is asked to import, and what comes of it. Paths of native files are real paths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from abiscan.python.finder import is_within


class Step(NamedTuple):
    """One import."""

    name: str
    path: str = ""  # the file, if it is an extension module
    is_ordinary: bool = False  # a top-level package or its namesake submodule


class Ending(Enum):
    RAISED = auto()
    SIGNAL = auto()
    EXITED = auto()  # without an exception, as the loader does when lazy binding fails
    HUNG = auto()


@dataclass(frozen=True)
class Failure:
    step: Step
    ending: Ending
    message: str  # the exception, or the last line that was printed
    log: str  # the traceback, or the last lines that were printed
    frames: Sequence[str] = ()  # the source files that were running, innermost last
    extension: str = ""  # the extension module that was starting
    absent: str = ""  # the module that was not found
    status: int = 0  # the signal's number, or the exit status

    @property
    def ends_the_process(self) -> bool:
        return self.ending is not Ending.RAISED

    @property
    def identity(self) -> tuple[object, ...]:
        """A value that is equal for two imports that fail for the very same reason."""
        if self.ending is Ending.RAISED:
            return self.ending, self.extension, self.message
        return self.ending, self.status, self.extension or (self.frames[-1] if self.frames else self.step.name)


@dataclass
class Run:
    """What happened in one child. A step is in neither `imported` nor `failures` if it was not reached."""

    imported: set[str] = field(default_factory=set)
    failures: dict[str, Failure] = field(default_factory=dict)
    loaded: dict[str, Step] = field(default_factory=dict)  # each extension module, with the step that loaded it
    refused: dict[str, Step] = field(default_factory=dict)  # likewise those that raised, even inside a `try`
    mapped: set[str] = field(default_factory=set)  # the libraries in the process after an ordinary import

    @property
    def death(self) -> Failure | None:
        """The failure that ended the child before its time."""
        return next((each for each in self.failures.values() if each.ends_the_process), None)

    def failure_of(self, name: str) -> Failure | None:
        return failure_of(name, self.failures)


def failure_of(name: str, failures: Mapping[str, Failure]) -> Failure | None:
    """Return the failure of a module's import, or that of a package above it."""
    return next((each for failed, each in failures.items() if is_within(name, failed)), None)
