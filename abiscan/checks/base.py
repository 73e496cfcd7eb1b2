"""The seam that every check stands behind."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from abiscan.environment.distribution import Distribution
from abiscan.loader.objects import Fault, Load
from abiscan.python.results import Gap, Suspicion


class LoadedModule(NamedTuple):
    """An extension module that the loader has accepted."""

    name: str
    path: str
    distribution: Distribution
    load: Load  # `load.scope[0]` is the module itself


class Check(Protocol):
    def inspect(self, module: LoadedModule) -> Iterable[Fault | Suspicion | Gap]:
        """Yield what stops the module's import, what can make it misbehave, and what could not be read.

        The answer must not depend on which modules were inspected before, since workers share them out.
        """
