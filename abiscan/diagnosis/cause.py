"""What every cause has in common. `table.py` says how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from abiscan.model import Evidence

if TYPE_CHECKING:
    from abiscan.diagnosis.logged import Logged
    from abiscan.diagnosis.lookup import Lookup
    from abiscan.diagnosis.problems import Problem
    from abiscan.remedy.actions import Action


class Words(NamedTuple):
    summary: str  # the part of the headline after the colon
    explanation: str
    evidence: Sequence[Evidence] = ()


class Cause(ABC):
    """Why something fails. Each kind is a frozen dataclass of facts, and is the only place that words them."""

    @classmethod
    def from_scan(cls, problem: "Problem", lookup: "Lookup") -> "Cause | None":
        """Gather the facts from an environment, or return None if this is not the cause."""
        return None

    @classmethod
    def from_log(cls, logged: "Logged") -> "Cause | None":
        """Gather the facts from a log alone, or return None if it does not show this cause."""
        return None

    @abstractmethod
    def words(self) -> Words: ...

    def actions(self) -> Sequence["Action"]:
        """List the ways out, best first, without regard to any other finding."""
        return ()

    def libraries(self) -> Sequence[str]:
        """Name the libraries at fault, beyond those that the loader's message names."""
        return ()
