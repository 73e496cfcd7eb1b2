"""What an ELF file that is run as Python tells about itself."""

import posixpath
import re

from abiscan.elf.dynamic import DT_NEEDED, DT_RPATH, DT_RUNPATH, Dynamic
from abiscan.elf.layout import ElfError, Layout
from abiscan.roots.base import Root, System

_MAX_BYTES = 64 << 20
_OF_CPYTHON = re.compile(rb"Py[A-Z_]|libpython")
_DEBUG_LIBRARY = re.compile(r"libpython[\d.]+t?d")
_ABSOLUTE_PATH = re.compile(rb"\0(/[\w.+@/-]{1,255})(?=\0)")
_SYSTEM_LIBRARIES = ("/usr/local/lib", "/usr/lib64", "/usr/lib", "/lib")


class Executable:
    """A damaged or statically linked file tells nothing here. The loader reports those."""

    def __init__(self, root: Root, path: str) -> None:
        self._root, self.path = root, path
        self.needed: list[str] = []
        self._names = b""  # of the symbols that it defines or needs
        self._rpath = ""
        try:
            dynamic = Dynamic(Layout(root.open(path)))
            self.needed = [dynamic.text(offset) for kind, offset in dynamic.entries if kind == DT_NEEDED]
            self._rpath = dynamic.tag_text(DT_RUNPATH) or dynamic.tag_text(DT_RPATH) or ""
            self._names = dynamic.strings
        except (OSError, ElfError):
            pass

    @property
    def is_another_program(self) -> bool:
        """Say whether it neither holds nor links CPython, as with the launchers of mise and Nix."""
        return bool(self._names) and not _OF_CPYTHON.search(self._names)

    @property
    def is_debug(self) -> bool:
        return b"\0_Py_NegativeRefcount\0" in self._names or any(map(_DEBUG_LIBRARY.match, self.needed))

    def holds(self, text: bytes) -> bool:
        return text in self._content(self.path)

    def compiled_paths(self, system: System) -> list[str]:
        """List the absolute paths among the constants of CPython's code. Its configured prefix is one of them."""
        origin = posixpath.dirname(self.path)
        listed = f"{self._rpath.replace('$ORIGIN', origin)}:{system.variables.get('LD_LIBRARY_PATH', '')}"
        folders = [*filter(None, listed.split(":")), *_SYSTEM_LIBRARIES]
        folders += [f"/usr/lib/{name}" for name in self._root.names("/usr/lib") if "-linux-" in name]
        libraries = (
            system.absolute(posixpath.join(folder, name))
            for name in self.needed
            if "libpython" in name
            for folder in folders
        )
        code = self._content(next(filter(self._root.is_file, libraries), self.path))
        paths = (posixpath.normpath(path.decode()) for path in _ABSOLUTE_PATH.findall(code))
        return [path for path in dict.fromkeys(paths) if path.strip("/")]

    def _content(self, path: str) -> bytes:
        try:
            return self._root.open(path).read(0, _MAX_BYTES)
        except OSError:
            return b""
