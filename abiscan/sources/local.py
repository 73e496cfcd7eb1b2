"""From a folder or file on this machine to the environments that it stands for."""

import posixpath
import re
from collections.abc import Iterator

from abiscan.environment.installation import Selection
from abiscan.errors import ScanError
from abiscan.roots.base import System
from abiscan.sources.interpreters import behind_shim, full_path, is_environment, python_in


def select(system: System, target: str, python: str | None) -> Iterator[Selection]:
    """Yield the environments that a folder, interpreter or shared object stands for."""
    root, path = system.root, full_path(system, target)
    name = posixpath.basename(path)
    if root.is_dir(path):
        try:
            root.listing(path)
        except OSError as error:
            raise ScanError(error.strerror or "cannot be listed") from None
        if (own := python_in(root, path)) and not root.is_file(f"{path}/__init__.py"):
            yield Selection(system, own, target=path)
        elif is_environment(root, path):
            reason = "is a Windows environment" if root.is_dir(f"{path}/Scripts") else "has no bin/python"
            raise ScanError(f"it {reason}; name its site-packages and a Linux interpreter with --python")
        else:
            from abiscan.sources.folders import select_in_folder

            yield from select_in_folder(system, path, python)
    elif name.startswith(("python", "pypy")) and ".so" not in name:
        yield Selection(system, behind_shim(system, path))
    elif re.search(r"\.(so(\.[\w.]+)?|pyd)$", name):
        from abiscan.sources.folders import select_part

        yield select_part(system, path, python)
    else:
        raise ScanError("it is neither a Python interpreter nor a shared object")
