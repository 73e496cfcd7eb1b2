"""From what the user typed, or from nothing, to an interpreter and the folders to scan."""

import posixpath
import re
import sys
from collections.abc import Iterator

from abiscan.environment.installation import Selection
from abiscan.environment.interpreter import VERSIONED, ancestors
from abiscan.errors import ScanError
from abiscan.roots.base import Root, System

SITE_NAMES = ("site-packages", "dist-packages")
_PROJECT_ENVIRONMENTS = (".venv", "venv", ".pixi/envs/default")
_PRIVATE_MARKERS = ("pipx_metadata.json", "uv-receipt.toml", ".install_state_v1", ".install_state_v2")
_UVX_CACHE = re.compile(r"/(archive|environments|builds)-v\d+/")
_HOW_TO_NAME = "name one, as in `abiscan path/to/.venv`"


def python_in(root: Root, prefix: str) -> str | None:
    """The interpreter of a prefix. A dangling link counts, so that it gets reported."""
    folder = f"{prefix.rstrip('/')}/bin"
    names = root.names(folder)
    versioned = sorted(filter(VERSIONED.fullmatch, names), key=lambda name: (len(name), name), reverse=True)
    plain = ["python", "python3"] if is_environment(root, prefix) else ["python3", *versioned, "python"]
    return next((f"{folder}/{name}" for name in (*plain, *versioned) if name in names), None)


def is_environment(root: Root, prefix: str) -> bool:
    return root.is_file(f"{prefix}/pyvenv.cfg") or root.is_dir(f"{prefix}/conda-meta")


def on_path(system: System, *names: str) -> Iterator[str]:
    for folder in system.variables.get("PATH", "/usr/local/bin:/usr/bin:/bin").split(":"):
        for name in names:
            path = posixpath.normpath(system.absolute(posixpath.join(folder, name)))
            if system.root.is_file(path) or system.root.readlink(path):
                yield _behind_shim(system, path)


def named_python(system: System, name: str) -> str:
    """What `--python` means: an interpreter, an environment, a command or a version."""
    path = posixpath.normpath(system.absolute(name))
    if system.root.is_dir(path):
        found = python_in(system.root, path)
    elif "/" in name:
        found = _behind_shim(system, path) if system.root.is_file(path) or system.root.readlink(path) else None
    else:
        found = next(on_path(system, f"python{name}" if name[:1].isdigit() else name), None)
    if found is None:
        raise ScanError(f"--python {name}: no such interpreter")
    return found


def default_python(system: System) -> str:
    """The active environment's, else ./.venv's, else the one on PATH. Never that of abiscan's own private venv."""
    root, variables = system.root, system.variables
    active = [variables.get("VIRTUAL_ENV"), variables.get("CONDA_PREFIX")]
    pythons = [path for path in on_path(system, "python3") if not _is_private(root, prefix_of(path))]
    if "PRE_COMMIT" in variables:
        # A commit from an editor has nothing activated, and an activated venv survives only on PATH.
        activated = [prefix for prefix in map(prefix_of, pythons) if root.is_file(f"{prefix}/pyvenv.cfg")]
        prefixes = [variables.get("UV_PROJECT_ENVIRONMENT"), *_PROJECT_ENVIRONMENTS, *activated, *active]
        pythons = []
    else:
        prefixes = [*active, ".venv"]
    for prefix in (posixpath.normpath(system.absolute(prefix)) for prefix in prefixes if prefix):
        if not _is_private(root, prefix) and (python := python_in(root, prefix)):
            return python
    if pythons:
        return pythons[0]
    if "PRE_COMMIT" in variables:
        raise ScanError(
            "found no environment for this project: none is active, and there is no "
            f"{', '.join(_PROJECT_ENVIRONMENTS)}. Name it in .pre-commit-config.yaml, as in `args: [path/to/venv]`"
        )
    raise ScanError(f"found no active environment, no ./.venv and no python3 on PATH: {_HOW_TO_NAME}")


def select(system: System, target: str, python: str | None) -> Selection:
    """The environment that a folder, interpreter or shared object on the host stands for."""
    root, path = system.root, posixpath.normpath(system.absolute(target))
    if not root.is_dir(path):
        if posixpath.basename(path).startswith(("python", "pypy")) and ".so" not in posixpath.basename(path):
            return Selection(system, _behind_shim(system, path))
        if not re.search(r"\.(so(\.[\w.]+)?|pyd)$", path):
            raise ScanError("it is neither a Python interpreter nor a shared object")
    else:
        try:
            root.listing(path)
        except OSError as error:
            raise ScanError(error.strerror or "cannot be listed") from None
        if own := python_in(root, path):
            return Selection(system, own)
        if is_environment(root, path):
            reason = "is a Windows environment" if root.is_dir(f"{path}/Scripts") else "has no bin/python"
            raise ScanError(f"it {reason}; name its site-packages and a Linux interpreter with --python")
        for name in _PROJECT_ENVIRONMENTS:
            if own := python_in(root, f"{path}/{name}"):
                return Selection(system, own)
    site = next((folder for folder in ancestors(path) if posixpath.basename(folder) in SITE_NAMES), None)
    own = site and _python_of_site(system, site)
    if site and own and not python:
        return Selection(system, own, (site,), (path,) if path != site else ())
    folder = site or _import_root(root, path)
    if path == folder and not _holds_packages(root, path):
        raise ScanError("it holds no Python environment, packages or image")
    return Selection(system, python or default_python(system), (folder,), (path,))


def prefix_of(python: str) -> str:
    return posixpath.dirname(posixpath.dirname(python))


def _is_private(root: Root, prefix: str) -> bool:
    """Whether pipx, uv or pre-commit made this venv to run abiscan in."""
    real = root.realpath(prefix)
    if real != root.realpath(sys.prefix):
        return False
    return bool(_UVX_CACHE.search(real)) or any(root.is_file(f"{real}/{name}") for name in _PRIVATE_MARKERS)


def _behind_shim(system: System, path: str) -> str:
    """The interpreter that a pyenv shim would run; any other path as it is."""
    root, (folder, name) = system.root, posixpath.split(path)
    home = folder.removesuffix("/shims")
    if home == folder or not root.is_dir(f"{home}/versions"):
        return path
    files = [*(f"{place}/.python-version" for place in ancestors(system.cwd)), f"{home}/version"]
    chosen = system.variables.get("PYENV_VERSION", "").replace(":", " ") or next(
        filter(None, map(root.text, files)), ""
    )
    installed = sorted(root.names(f"{home}/versions"), key=lambda name: (len(name), name), reverse=True)
    for wanted in [*chosen.split(), name.removeprefix("python") if VERSIONED.fullmatch(name) else "system"]:
        for version in installed:
            if f"{version}.".startswith(f"{wanted}.") and root.is_file(
                found := f"{home}/versions/{version}/bin/{name}"
            ):
                return found
    others = ":".join(
        entry for entry in system.variables.get("PATH", "").split(":") if not entry.rstrip("/").endswith("/shims")
    )
    return next(on_path(system._replace(variables={"PATH": others}), name), path) if others else path


def _python_of_site(system: System, site: str) -> str | None:
    root, (lib, name) = system.root, posixpath.split(posixpath.dirname(site))
    prefix = posixpath.dirname(lib)
    if root.is_file(f"{prefix}/pyvenv.cfg"):
        return python_in(root, prefix)
    if not name.startswith("python"):
        return None
    # Debian keeps packages under /usr/local for a Python in /usr, and a user site has no interpreter of its own.
    nearby = [f"{place}/bin/{name}" for place in (prefix, prefix.removesuffix("/local"))]
    if prefix.endswith("/.local"):
        nearby = list(on_path(system, name))
    return next(filter(root.is_file, nearby), None)


def _import_root(root: Root, path: str) -> str:
    """The folder that must be on sys.path for this one to be imported."""
    start = path if root.is_dir(path) else posixpath.dirname(path)
    return next((folder for folder in ancestors(start) if not root.is_file(f"{folder}/__init__.py")), "/")


def _holds_packages(root: Root, folder: str) -> bool:
    names = root.names(folder)
    if any(name.endswith((".dist-info", ".egg-info", ".so", ".pyd")) for name in names):
        return True
    return any(name.isidentifier() and root.is_file(f"{folder}/{name}/__init__.py") for name in names)
