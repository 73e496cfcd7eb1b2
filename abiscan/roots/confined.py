"""Path resolution for a root that is not the host's, so that no symlink or `..` can lead out of it."""

import errno
import os
from abc import abstractmethod

from abiscan.elf.blob import Blob
from abiscan.roots.base import Kind, Listing, Root, Stat

_MAX_LINKS, _MAX_PATH = 40, 4096


def os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class ConfinedRoot(Root):
    """Subclasses answer for *real* paths: those with no symlink before their last part. The root is ""."""

    def __init__(self) -> None:
        super().__init__()
        self._folders: dict[str, str] = {"": ""}

    @abstractmethod
    def _link(self, real: str) -> str | None: ...

    @abstractmethod
    def _stat(self, real: str) -> Stat: ...

    @abstractmethod
    def _listing(self, real: str) -> Listing: ...

    @abstractmethod
    def _open(self, real: str) -> Blob: ...

    def listing(self, path: str) -> Listing:
        return self._listing(self._folder(path))

    def stat(self, path: str) -> Stat:
        return self._stat(self.resolve(path))

    def open(self, path: str) -> Blob:
        return self._open(self.resolve(path))

    def readlink(self, path: str) -> str | None:
        folder, _, name = path.rpartition("/")
        try:
            return None if name in ("", ".", "..") else self._link(f"{self._folder(folder)}/{name}")
        except OSError:
            return None

    def realpath(self, path: str) -> str:
        try:
            return self._walk("", path, strict=False) or "/"
        except OSError:
            return path

    def resolve(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        return self._walk(self._folder(folder), name, strict=True)

    def _folder(self, path: str) -> str:
        if path not in self._folders:
            self._folders[path] = self._walk("", f"{path}/.", strict=True)
        return self._folders[path]

    def _walk(self, real: str, path: str, strict: bool) -> str:
        if len(path) > _MAX_PATH:
            raise os_error(errno.ENAMETOOLONG, path[:100])
        waiting, links = path.split("/")[::-1], 0
        while waiting:
            part = waiting.pop()
            if part in ("", ".", ".."):
                if strict and self._stat(real).kind is not Kind.DIRECTORY:
                    raise os_error(errno.ENOTDIR, path)
                real = real.rpartition("/")[0] if part == ".." else real
            elif (target := self._link(f"{real}/{part}")) is None:
                real = f"{real}/{part}"
            elif (links := links + 1) > _MAX_LINKS or len(target) > _MAX_PATH:
                raise os_error(errno.ELOOP, path)
            else:
                real = "" if target.startswith("/") else real
                waiting += target.split("/")[::-1]
        return real
