"""Which of a cluster's environment modules, of Lmod or Environment Modules, put a path in a variable."""

import posixpath
import re

from abiscan.remedy.package import PLAIN
from abiscan.roots.base import System


def module_behind(entry: str, system: System) -> str | None:
    """Find the loaded module that explains an entry of LD_LIBRARY_PATH or LD_PRELOAD."""
    modules = system.variables.get("LOADEDMODULES", "").split(":")
    files = dict(zip(modules, system.variables.get("_LMFILES_", "").split(":"), strict=False))
    modules = [each for each in modules if all(map(PLAIN.fullmatch, each.split("/")))]
    # A path may name the compiler's module too, ahead of the one that it belongs to.
    positions = {each: position for each in modules if (position := _named_at(each, entry)) is not None}
    if positions:
        return max(positions, key=positions.__getitem__)
    # A module's file gives the folder whole, or the prefix that it lies in.
    paths = [entry, posixpath.dirname(entry.rstrip("/"))]
    for path in (each for each in paths if each.count("/") > 1 and each != "/usr/local"):
        for module in modules:
            if files.get(module) and re.search(
                rf"""{re.escape(path)}/?(["'\s}}]|$)""", system.root.text(files[module])
            ):
                return module
    return None


def _named_at(module: str, path: str) -> int | None:
    """Find where a path names a module such as `cuda/11.8`, as in /sw/CUDA/11.8.0 or /spack/cuda-11.8.0-abcdef."""
    *_, name, version = ["", *module.split("/")]
    if name:
        pattern = rf"/{re.escape(name)}[-_/]?v?{re.escape(version.partition('-')[0])}(?!\d)"
    else:
        pattern = rf"/{re.escape(version)}(?:/|-\d)"
    found = re.search(pattern, path, re.IGNORECASE)
    return found.start() if found else None
