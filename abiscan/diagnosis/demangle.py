"""C++ names made readable.

cxxfilt loads libstdc++ through LD_LIBRARY_PATH, which is often the broken thing, and a short name can expand to
hundreds of megabytes. So it runs in a child with clean variables and limits, and a name that it fails on stays mangled.
"""

import os
import re
import sys
from collections.abc import Iterable

_MANGLED = re.compile(r"_Z[\w.$]{1,4096}", re.ASCII)
_SECONDS = 5
_KNOWN: dict[str, str] = {}  # the last batch, since starting a child takes longer than all else that explains a log
_CHILD = """
import resource, sys
for limit, value in (resource.RLIMIT_AS, 256 << 20), (resource.RLIMIT_CPU, 2), (resource.RLIMIT_CORE, 0):
    try: resource.setrlimit(limit, (value, value))
    except (OSError, ValueError): pass
sys.path.append(sys.argv[1])
import cxxfilt
for name in sys.stdin.read().split():
    try: text = cxxfilt.demangle(name)
    except cxxfilt.Error: text = name
    print(text if len(text) < 16384 else name, flush=True)
"""


def demangle(names: Iterable[str]) -> dict[str, str]:
    """Every name, to its readable form or to itself."""
    readable = {name: _KNOWN.get(name, name) for name in names}
    mangled = [name for name in readable if name not in _KNOWN and _MANGLED.fullmatch(name)]
    if mangled:
        readable.update(zip(mangled, _in_child(mangled), strict=False))
        _KNOWN.clear()
        _KNOWN.update(readable)
    return readable


def _in_child(mangled: list[str]) -> list[str]:
    """As many of them as the child got through."""
    import importlib.util
    import subprocess

    spec = importlib.util.find_spec("cxxfilt")
    if spec is None or spec.origin is None:
        return []
    # -I and -S keep the .pth files and working directory of a scanned environment out of it.
    command = [sys.executable, "-I", "-S", "-B", "-c", _CHILD, os.path.dirname(os.path.dirname(spec.origin))]
    try:
        text = "\n".join(mangled).encode()
        output = subprocess.run(
            command, input=text, capture_output=True, env={"PATH": os.defpath}, cwd="/", timeout=_SECONDS
        ).stdout
    except subprocess.TimeoutExpired as late:
        output = late.stdout or b""
    except OSError:
        output = b""
    return output.decode("utf-8", "replace").split("\n")[:-1]
