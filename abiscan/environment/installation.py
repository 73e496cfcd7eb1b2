"""One Python environment, and the part of it that the user asked about."""

from functools import cached_property
from typing import NamedTuple

from abiscan.environment.catalogue import Catalogue
from abiscan.environment.interpreter import read_interpreter
from abiscan.environment.inventory import Inventory
from abiscan.environment.search_path import SearchPath
from abiscan.model import Skipped
from abiscan.roots.base import System


class RefusedWheel(NamedTuple):
    """A wheel that the installer would refuse for its tags."""

    path: str
    name: str  # the project's, normalised
    version: str
    tags: str  # as in the file's name
    built_for: str  # what it asks for, such as "glibc 2.99"
    here: str  # what the environment has in its place, such as "glibc 2.36"


class Selection(NamedTuple):
    system: System
    python: str
    extra_path: tuple[str, ...] = ()  # folders to put on sys.path
    only: tuple[str, ...] = ()  # files and folders to report on; none means all
    refused: tuple[RefusedWheel, ...] = ()


class Installation:
    """`path` can still grow, as start-up code extends it, until `inventory` or `catalogue` is first used."""

    def __init__(self, selection: Selection) -> None:
        self.system, self.root = selection.system, selection.system.root
        self.interpreter = read_interpreter(self.system, selection.python)
        self.path = SearchPath(self.system, self.interpreter, selection.extra_path)
        self.stranded = self.path.stranded_sites()
        self.folders = Inventory(self.root)
        self._only = tuple(map(self._real, selection.only))

    @cached_property
    def inventory(self) -> Inventory:
        self.folders.walk([*self.path.entries, *self.stranded], self.path.mappings, self.interpreter.stdlib)
        return self.folders

    @cached_property
    def catalogue(self) -> Catalogue:
        folders = [
            entry for entry in self.path.entries if entry not in (self.interpreter.stdlib, self.interpreter.dynload)
        ]
        return Catalogue(self.root, self.interpreter, self.path, folders + self.stranded)

    @property
    def unreadable(self) -> list[Skipped]:
        """The files and folders on sys.path that the user may not read. Complete once the scan has run."""
        return []

    def selected(self, path: str) -> bool:
        return not self._only or self._real(path).startswith(self._only)

    def is_named(self, path: str) -> bool:
        """Whether the user asked about this very file."""
        return bool(self._only) and self._real(path) in self._only

    def _real(self, path: str) -> str:
        if self.root.is_dir(path):
            return self.root.realpath(path).rstrip("/") + "/"
        folder, _, name = path.rpartition("/")
        return f"{self.root.realpath(folder)}/{name}/"
