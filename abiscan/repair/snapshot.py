"""Keeps what an install is about to replace, so that it can be put back without an index or a build."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress

from abiscan.environment.distribution import Distribution, distributions_in
from abiscan.environment.interpreter import ancestors
from abiscan.roots.host import HostRoot


def distributions_of(site: str) -> list[Distribution]:
    """List what a folder holds now."""
    root = HostRoot()
    return distributions_in(root, site, root.names(site))


class Snapshot:
    """Hard links to the files of some distributions. Installers replace a file and never write into it."""

    def __init__(
        self, site: str, prefix: str, names: Collection[str], arriving: Collection[str], project_files: Iterable[str]
    ) -> None:
        """`arriving` are the files of the new wheels. They may overwrite another package's, or be left unrecorded."""
        self._site, self._prefix, self._names, self._arriving = site, prefix, names, arriving
        self._entries = set(os.listdir(site))
        self._texts = {path: _content(path) for path in project_files}
        self.folder = tempfile.mkdtemp(prefix=".abiscan-", dir=prefix)  # on the same filesystem
        self._kept: dict[str, str] = {}
        try:
            for distribution in distributions_of(site):
                if distribution.name in names:
                    self._keep(self._files(distribution))
            self._keep(arriving)
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def restore(self) -> None:
        """Put back the project's files and the former distributions, and remove the new ones."""
        for path, content in self._texts.items():
            if content is None:
                _remove(path)
            elif _content(path) != content:
                with open(path, "wb") as file:
                    file.write(content)
        present = distributions_of(self._site)
        others = {path for each in present if each.name not in self._names for path in each.files()}
        recorded = [path for each in present if each.name in self._names for path in self._files(each)]
        unwanted = {*recorded, *self._arriving} - others - self._kept.keys()
        for path in unwanted:
            _remove(path)
        for path, copy in self._kept.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _remove(path)  # a rename between two links to one file would do nothing
            os.replace(copy, path)
        self._prune({os.path.dirname(path) for path in unwanted})
        for name in set(os.listdir(self._site)) - self._entries:
            if name.startswith("~"):  # where pip puts a package while it replaces it
                shutil.rmtree(f"{self._site}/{name}", ignore_errors=True)

    def _keep(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self._kept and os.path.lexists(path) and not os.path.isdir(path):
                copy = self._kept[path] = f"{self.folder}/{len(self._kept)}"
                try:
                    os.link(path, copy, follow_symlinks=False)
                except OSError:
                    shutil.copy2(path, copy, follow_symlinks=False)

    def _files(self, distribution: Distribution) -> list[str]:
        """List its record and its metadata. A record may name any path, so only those in the environment count."""
        metadata = [f"{folder}/{name}" for folder, _, names in os.walk(distribution.info) for name in names]
        return [path for path in (*distribution.files(), *metadata) if path.startswith(f"{self._prefix}/")]

    def _prune(self, folders: Iterable[str]) -> None:
        """Remove the folders that are left empty, which would import as namespace packages."""
        inside = {each for folder in folders for each in ancestors(folder) if each.startswith(f"{self._site}/")}
        for folder in sorted(inside, key=len, reverse=True):
            with suppress(OSError):
                if os.listdir(folder) == ["__pycache__"]:
                    shutil.rmtree(f"{folder}/__pycache__")
                os.rmdir(folder)


def _content(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _remove(path: str) -> None:
    with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
        os.unlink(path)
