"""An interpreter's version and folders, worked out from files as CPython's start-up does."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from abiscan.elf.dynamic import DT_NEEDED, Dynamic
from abiscan.elf.layout import MAGIC, ElfError, Layout
from abiscan.errors import ScanError
from abiscan.roots.base import Root, System

VERSIONED = re.compile(r"python(\d)\.(\d{1,2})(t?)")
_TAGGED_SUFFIX = re.compile(r"\.cpython-[-\w]+\.so$")


class BrokenInterpreter(ScanError):
    """There is an environment, but its Python would not start."""

    def __init__(self, python: str, reason: str) -> None:
        super().__init__(f"{python} cannot start: {reason}")
        self.python, self.reason = python, reason


class Interpreter(NamedTuple):
    path: str  # as the user would run it
    version: tuple[int, int]
    free_threaded: bool
    prefix: str
    base_prefix: str
    stdlib: str
    venv: dict[str, str] | None  # pyvenv.cfg

    @property
    def release(self) -> str:
        return f"{self.version[0]}.{self.version[1]}{'t' * self.free_threaded}"

    @property
    def dynload(self) -> str:
        return f"{self.stdlib}/lib-dynload"

    def extension_suffixes(self, root: Root, triplet: str, musl: bool) -> list[str]:
        """In the order that import tries them. The standard library's own modules show the exact tag."""
        number = f"{self.version[0]}{self.version[1]}"
        seen = Counter(match[0] for name in root.names(self.dynload) if (match := _TAGGED_SUFFIX.search(name)))
        own = [suffix for suffix in seen if re.match(rf"\.cpython-{number}m?{'t' * self.free_threaded}[-.]", suffix)]
        flags = "m" if self.version < (3, 8) else "t" * self.free_threaded
        platform = triplet.replace("gnu", "musl") if musl and self.version >= (3, 11) else triplet
        tagged = max(own or seen, key=seen.__getitem__, default=f".cpython-{number}{flags}-{platform}.so")
        if self.version < (3, 15):
            return [tagged, ".abi3.so", ".so"]
        return [tagged, *[".abi3.so"] * (not self.free_threaded), ".abi3t.so", ".so"]


def read_interpreter(system: System, path: str) -> Interpreter:
    root = system.root
    folder = posixpath.dirname(path)
    prefix = next((place for place in (posixpath.dirname(folder), folder) if root.is_file(f"{place}/pyvenv.cfg")), None)
    venv = _read_config(root.text(f"{prefix}/pyvenv.cfg")) if prefix else None
    real = root.realpath(path)
    if not root.is_file(real):
        raise BrokenInterpreter(path, f"it leads to {real}, which does not exist")
    if not (head := root.open(real).read(0, 8)).startswith(MAGIC):
        what = (
            "a wrapper script; name the interpreter that it runs"
            if head.startswith(b"#!")
            else "not a Linux executable"
        )
        raise ScanError(f"{path} is {what}")
    if re.match(r"pypy|graalpy|python2", posixpath.basename(real)):
        raise ScanError(f"{path} is not CPython 3, the only Python that abiscan knows")
    starts = [posixpath.dirname(real)]
    if venv and "home" in venv:
        starts.insert(0 if real.startswith(root.realpath(folder) + "/") else 1, venv["home"])
    home = system.variables.get("PYTHONHOME", "").partition(":")[0]
    bases = [system.absolute(home)] if home else [place for start in starts for place in ancestors(start)]
    wanted = _stated_release(root, real, venv)
    for base in bases:
        for stdlib, match in _standard_libraries(root, base.rstrip("/"), wanted):
            version = int(match[1]), int(match[2])
            if version < (3, 6):
                raise ScanError(f"{path} is Python {version[0]}.{version[1]}; abiscan knows 3.6 and later")
            return Interpreter(path, version, bool(match[3]), prefix or base, base, stdlib, venv)
    where = f"under PYTHONHOME={home}" if home else f"near {starts[0]}"
    raise BrokenInterpreter(path, f"there is no standard library {where}")


def ancestors(path: str) -> Iterator[str]:
    """`path` itself first."""
    yield path
    while (parent := posixpath.dirname(path)) != path:
        yield parent
        path = parent


def _read_config(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.splitlines() if "=" in line)
    return {key.strip().lower(): value.strip() for key, _, value in pairs}


def _stated_release(root: Root, real: str, venv: dict[str, str] | None) -> str | None:
    """`python3.11`, from the executable's name, its libpython or pyvenv.cfg."""
    if match := VERSIONED.match(posixpath.basename(real)):
        return match[0]
    try:
        dynamic = Dynamic(Layout(root.open(real)))
        clues = [dynamic.text(offset) for kind, offset in dynamic.entries if kind == DT_NEEDED]
    except (OSError, ElfError):
        clues = []
    if venv:
        clues += [venv.get("executable", ""), "python" + venv.get("version", venv.get("version_info", ""))]
    return next((match[0] for clue in clues if (match := VERSIONED.search(posixpath.basename(clue)))), None)


def _standard_libraries(root: Root, base: str, wanted: str | None) -> Iterator[tuple[str, re.Match[str]]]:
    for lib in ("lib", "lib64"):
        names = [wanted, f"{wanted}t"] if wanted else sorted(root.names(f"{base}/{lib}"), key=len, reverse=True)
        for name in names:
            folder, match = f"{base}/{lib}/{name}", VERSIONED.fullmatch(name)
            if match and (root.is_file(f"{folder}/os.py") or root.is_file(f"{folder}/os.pyc")):
                yield folder, match
