"""The environment that abiscan itself runs in: whether it is one of the user's, or only a home for the tool."""

import posixpath
import re
import sys

from abiscan.environment.distribution import distributions_in
from abiscan.roots.base import Root
from abiscan.sources.interpreters import is_environment

_PRIVATE_MARKERS = ("pipx_metadata.json", "uv-receipt.toml", ".install_state_v1", ".install_state_v2")
_UVX_CACHE = re.compile(r"/(archive|environments|builds)-v\d+/")
_IN_EVERY_VENV = {"pip", "setuptools", "wheel"}


def is_command() -> bool:
    """Say whether this process is the `abiscan` command, whose interpreter the user did not choose."""
    return bool(sys.argv) and posixpath.basename(sys.argv[0]) == "abiscan"


def is_private(root: Root, prefix: str) -> bool:
    """Say whether pipx, uv or pre-commit made this venv to run abiscan in."""
    real = root.realpath(prefix)
    if real != root.realpath(sys.prefix):
        return False
    return bool(_UVX_CACHE.search(real)) or _is_marked(root, real)


def is_for_a_tool(root: Root, prefix: str) -> bool:
    """Say whether an environment only serves to run a tool: abiscan, or any that pipx, uv or pre-commit installed."""
    if root.realpath(prefix) == root.realpath(sys.prefix):
        return not runs_in_users_environment(root)
    return _is_marked(root, prefix)


def runs_in_users_environment(root: Root) -> bool:
    """Say whether abiscan runs in an environment that is more than a home for abiscan and what it requires."""
    if not sys.executable or not is_environment(root, sys.prefix) or is_private(root, sys.prefix):
        return False
    sites = [entry for entry in sys.path if entry.startswith(sys.prefix) and entry.endswith("-packages")]
    installed = {each.name: each for site in sites for each in distributions_in(root, site, root.names(site))}
    if "abiscan" not in installed:
        return True
    own = ["abiscan"]
    for name in own:
        if name in installed:
            own += installed[name].required_names.difference(own)
    return bool(installed.keys() - {*own, *_IN_EVERY_VENV})


def _is_marked(root: Root, prefix: str) -> bool:
    return any(root.is_file(f"{prefix}/{name}") for name in _PRIVATE_MARKERS)
