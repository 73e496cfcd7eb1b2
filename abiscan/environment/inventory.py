"""One walk over sys.path: every native file, and the import name that it claims."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from abiscan.model import Skipped
from abiscan.roots.base import Kind, Listing, Root

MAX_DEPTH = 64
_NATIVE = re.compile(r"\.(so(\.[\w.]+)?|pyd|dll|dylib)$")
_NOT_NATIVE = re.compile(r"\.(py[ci]?|debug|hmac|sig|json|txt|conf)$")
_MODULE_SUFFIX = re.compile(r"(\.(cpython|pypy|graalpy|cp\d|abi3)[-\w]*)?\.(so|pyd)")
_NOTHING_NATIVE = ("__pycache__", ".dist-info", ".egg-info", ".egg", "node_modules")


class NativeFile(NamedTuple):
    path: str
    package: str  # the dotted name of the nearest folder above it that import can reach
    module: str | None
    suffix: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def native_file(path: str, package: str, importable: bool) -> NativeFile:
    stem, dot, rest = path.rpartition("/")[2].partition(".")
    module = None
    if importable and _MODULE_SUFFIX.fullmatch(dot + rest) and f"_{stem}".isidentifier():
        module = package if stem == "__init__" else f"{package}.{stem}".lstrip(".")
    return NativeFile(path, package, module or None, dot + rest)


class Inventory:
    def __init__(self, root: Root) -> None:
        self._root = root
        self.files: list[NativeFile] = []
        self.listings: dict[str, Listing] = {}  # links are sorted into files and directories
        self.skipped: list[Skipped] = []
        self._linked: set[Hashable] = set()

    @cached_property
    def by_name(self) -> dict[str, list[NativeFile]]:
        """The files by their last path component. Only for use after the walk."""
        found: dict[str, list[NativeFile]] = {}
        for file in self.files:
            found.setdefault(file.name, []).append(file)
        return found

    def listing(self, folder: str) -> Listing:
        if folder not in self.listings:
            try:
                listing = self._root.listing(folder)
            except OSError as error:
                if not isinstance(error, FileNotFoundError | NotADirectoryError):
                    self.skipped.append(Skipped(folder, error.strerror or "cannot be listed"))
                listing = Listing([], [], [])
            for name in listing.links:
                is_dir = self._root.kind(f"{folder}/{name}") is Kind.DIRECTORY
                (listing.directories if is_dir else listing.files).append(name)
            self.listings[folder] = listing
        return self.listings[folder]

    def walk(self, entries: Sequence[str], mappings: Mapping[str, str], stdlib: str) -> None:
        stops = {*entries, *mappings.values()}
        for entry in entries:
            if self._root.is_file(entry):
                self._note_archive(entry)
            elif entry != stdlib:
                # A project's own folder may hold any amount of data, so only its packages are searched.
                installed = any(name.endswith((".dist-info", "EGG-INFO")) for name in self.listing(entry).directories)
                self._walk(entry, "", True, stops, everything=installed or entry.endswith("-packages"))
        for name, folder in mappings.items():
            self._walk(folder, name, True, stops, everything=True)
            parent, _, stem = folder.rpartition("/")
            for file in self.listing(parent).files:
                if file.startswith(f"{stem}.") and file.endswith(".so"):
                    self.files.append(native_file(f"{parent}/{file}", name.rpartition(".")[0], True))
        self.files = sorted(set(self.files), key=lambda file: (file.path, file.module or ""))

    def _walk(
        self, folder: str, package: str, importable: bool, stops: set[str], everything: bool, depth: int = 0
    ) -> None:
        files, directories, links = self.listing(folder)
        if depth > MAX_DEPTH:
            self.skipped.append(Skipped(folder, f"nested deeper than the limit of {MAX_DEPTH} folders"))
            return
        if depth and "pyvenv.cfg" in files:
            return
        names = "/".join(files)
        if ".so" in names or ".pyd" in names or ".dll" in names or ".dylib" in names:
            for name in files:
                if _NATIVE.search(name) and not _NOT_NATIVE.search(name):
                    self.files.append(native_file(f"{folder}/{name}", package, importable))
        everything = everything or (depth > 0 and "__init__.py" in files)
        for name in directories:
            path, is_package = f"{folder}/{name}", importable and name.isidentifier()
            if name.endswith(_NOTHING_NATIVE) or path in stops or not (everything or (is_package and depth < 3)):
                continue
            if name == "include" and "__init__.py" not in self.listing(path).files:
                continue  # C headers, by the thousand
            if name in links and not self._first_visit(folder, path):
                continue
            inner = f"{package}.{name}".lstrip(".") if is_package else package
            self._walk(path, inner, is_package, stops, everything, depth + 1)

    def _first_visit(self, folder: str, link: str) -> bool:
        """Follow a linked folder once, and never back up the tree."""
        target = self._root.realpath(link)
        if target in self._linked or f"{self._root.realpath(folder)}/".startswith(target.rstrip("/") + "/"):
            return False
        self._linked.add(target)
        return True

    def _note_archive(self, path: str) -> None:
        try:
            blob = self._root.open(path)
            names = blob.read(max(blob.size - (4 << 20), 0), 4 << 20)
        except OSError:
            return
        if b".soPK\1\2" in names or b".soPK\5\6" in names:
            self.skipped.append(Skipped(path, "native files inside a zip archive are not checked"))
