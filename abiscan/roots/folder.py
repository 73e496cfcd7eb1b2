"""A folder of the host as a root filesystem."""

from abiscan.elf.blob import Blob
from abiscan.roots.base import Listing, Stat
from abiscan.roots.confined import ConfinedRoot
from abiscan.roots.host import HostRoot


class FolderRoot(ConfinedRoot):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self._host = HostRoot()
        self._base = self._host.realpath(folder).rstrip("/")

    def _link(self, real: str) -> str | None:
        return self._host.readlink(self._base + real)

    def _stat(self, real: str) -> Stat:
        return self._host.stat(self._base + real or "/")

    def _listing(self, real: str) -> Listing:
        return self._host.listing(self._base + real or "/")

    def _open(self, real: str) -> Blob:
        return self._host.open(self._base + real)
