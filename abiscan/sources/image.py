"""Every Python environment in an image or root filesystem."""

import posixpath
import re
from collections.abc import Iterator

from abiscan.environment.installation import Selection
from abiscan.environment.interpreter import VERSIONED, BrokenInterpreter, read_interpreter
from abiscan.errors import ScanError
from abiscan.roots.base import Root, System
from abiscan.sources.local import is_environment, on_path, prefix_of, python_in

_MAX_DEPTH = 9
_HOLDS_NO_ENVIRONMENT = re.compile(
    r"(site|dist)-packages|python\d\.\d+t?|pkgs|node_modules|include|\.git|__pycache__|(archive|builds)-v\d+"
)
_NOT_ON_DISK = ("/proc", "/sys", "/dev")


def environments_in(system: System) -> list[Selection]:
    """The one that the image would run comes first. Only it gets PYTHONPATH and PYTHONHOME, which suit no other."""
    root, found = system.root, dict[tuple[str, str], str]()
    named = [word for word in system.command[:1] if posixpath.basename(word).startswith("python")]
    pythons = [path for word in named for path in ([system.absolute(word)] if "/" in word else on_path(system, word))][
        :1
    ]
    pythons += [*on_path(system, "python3", "python"), *_anywhere(root, "", 0)]
    others = system._replace(
        variables={k: v for k, v in system.variables.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
    )
    for python in pythons:
        try:
            interpreter = read_interpreter(others if found else system, python)
            found.setdefault((root.realpath(interpreter.prefix or "/"), interpreter.release), python)
        except BrokenInterpreter:
            if is_environment(root, prefix := prefix_of(python)):
                found.setdefault((root.realpath(prefix), ""), python)
        except (ScanError, OSError):
            continue  # Python 2, PyPy or a wrapper script
    if not found:
        raise ScanError("it holds no CPython 3.6 or later")
    return [Selection(others if number else system, python) for number, python in enumerate(found.values())]


def _anywhere(root: Root, folder: str, depth: int) -> Iterator[str]:
    try:
        directories = sorted(root.listing(folder or "/").directories)
    except OSError:
        return
    if "bin" in directories:
        yield from filter(None, [python_in(root, folder or "/")])
        yield from (f"{folder}/bin/{name}" for name in root.names(f"{folder}/bin") if VERSIONED.fullmatch(name))
    for name in directories if depth < _MAX_DEPTH else ():
        if not _HOLDS_NO_ENVIRONMENT.fullmatch(name) and f"{folder}/{name}" not in _NOT_ON_DISK:
            yield from _anywhere(root, f"{folder}/{name}", depth + 1)
