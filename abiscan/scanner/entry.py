"""One native file that Python may load, and all that the survey learns about it."""

from collections.abc import Sequence

from abiscan.environment.distribution import Distribution
from abiscan.loader.objects import Fault, FaultKind, Load, LoaderFault
from abiscan.loader.process import Process


class Entry:
    """Also stands for a system library that Python code asks for in vain; `path` is then that code's file."""

    def __init__(self, path: str, module: str | None, unit: str, distribution: Distribution) -> None:
        self.path, self.module, self.unit, self.distribution = path, module, unit, distribution
        self.faults: Sequence[Fault] = ()
        self._load: Load | None = None
        self.brings: dict[str, int] | None = None  # each soname that it loads, and that library's fingerprint
        self.links: Sequence[str] = ()  # its own DT_NEEDED entries
        self.process: Process | None = None  # the one in which it was last tried
        self.is_entry_point = module is not None
        self.is_stand_in = False
        self.is_plain_library = False  # named like a module, but opened through ctypes or cffi
        self.opened = False  # by the code that importing its package runs
        self.breaks: str | None = None  # the ordinary import that fails because of it
        self.blocked = False  # its package's import fails first
        self.undecided: str | None = None
        self.framework: str | None = None  # what must be imported before it
        self.warning: Fault | None = None  # it loads, and can misbehave

    def record(self, process: Process, load: Load | None, faults: Sequence[Fault]) -> None:
        self.process, self._load, self.faults = process, load, faults
        self.links = list(load.scope[0].dependencies) if load and load.scope else ()
        names = load.names.items() if load else ()
        self.brings = {name: each.library.fingerprint for name, each in names if "/" not in name} if load else None

    @property
    def load(self) -> Load | None:
        """For a module that a worker found sound, this is worked out again only if it is needed."""
        if self._load is None and self.brings is not None and self.process:
            self._load = self.process.attempt(self.path)
        return self._load

    @property
    def absent_drivers(self) -> Sequence[str]:
        return self._load.assumed if self._load else ()

    @property
    def kind(self) -> FaultKind | None:
        return self.faults[0].kind if self.faults else None

    @property
    def complaints(self) -> Sequence[Fault]:
        return self.faults or ([self.warning] if self.warning else [])

    @property
    def stem(self) -> str:
        return self.path.rpartition("/")[2].partition(".")[0]

    @property
    def missing(self) -> list[str]:
        return [fault.name for fault in self.faults if fault.kind is LoaderFault.MISSING_LIBRARY]

    @property
    def loads(self) -> bool | None:
        return False if self.faults or self.blocked or self.is_plain_library else None if self.undecided else True
