"""What on sys.path the user may not read."""

import posixpath

from abiscan.environment.catalogue import Catalogue
from abiscan.environment.distribution import normalise
from abiscan.environment.interpreter import ancestors
from abiscan.environment.inventory import Inventory
from abiscan.environment.search_path import SearchPath
from abiscan.roots.base import Root

_READ_BY_PYTHON = (".py", ".pth", ".start")
_PROJECT_FILES = ("pyproject.toml", "setup.py")


def unreadable_paths(root: Root, path: SearchPath, inventory: Inventory, catalogue: Catalogue) -> list[str]:
    """List the closed folders and files that an import could need, leaving out those inside another."""
    files = set(root.denied)
    for folder in inventory.listings:
        files.update(f"{folder}/{name}" for name in root.closed_files(folder))
    closed = {file for file in files if file.endswith(_READ_BY_PYTHON)} | inventory.denied
    closed.update(file.path for file in inventory.files if not root.may_read(file.path))
    found = {each for each in closed if _is_importable(root, each, path, inventory, catalogue)}.union(path.denied)
    return sorted(each for each in found if found.isdisjoint(ancestors(posixpath.dirname(each))))


def _is_importable(root: Root, closed: str, path: SearchPath, inventory: Inventory, catalogue: Catalogue) -> bool:
    """Tell a package's file or folder from what else may lie on sys.path, such as a project's database."""
    top = next((place for place in ancestors(closed) if place in path.entries or place in path.added_by), None)
    if top is None:
        return False
    if top == closed or top not in path.entries:
        return True
    first = closed[len(top) :].lstrip("/").partition("/")[0]
    if first == "lost+found" or first.startswith("."):
        return False
    if set(inventory.listing(top).files).isdisjoint(_PROJECT_FILES) or top in path.sites:
        return True
    if normalise(first) in catalogue.by_name:
        return True
    # In a project's own folder only packages count. Of an image it is known what a closed folder holds.
    folders = [place for place in ancestors(closed) if place.startswith(f"{top}/")]
    return any(root.as_superuser().is_file(f"{folder}/__init__.py") for folder in folders)
