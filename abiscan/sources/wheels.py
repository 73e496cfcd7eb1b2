"""An environment as it would be with some wheels installed."""

from collections.abc import Sequence
from contextlib import ExitStack

from abiscan.elf.blob import Blob
from abiscan.environment.distribution import distributions_in, normalise
from abiscan.environment.installation import Installation, Selection
from abiscan.errors import ScanError
from abiscan.roots.scratch import Scratch
from abiscan.roots.wheels import OverlayRoot, Wheel


def with_wheels(selection: Selection, paths: Sequence[str], cleanup: ExitStack) -> Selection:
    installation, root = Installation(selection), selection.system.root
    prefix = root.realpath(installation.interpreter.prefix)
    sites = [site for site in installation.path.sites if root.realpath(site).startswith(f"{prefix}/")]
    if not sites:
        raise ScanError(f"{selection.python} has no site-packages to install into")
    site, added, removed, names = root.realpath(sites[0]), dict[str, Blob](), list[str](), dict[str, str]()
    cleanup.callback((scratch := Scratch()).close)
    for path in paths:
        cleanup.callback((wheel := Wheel(path, scratch)).close)
        if names.setdefault(normalise(wheel.name), path) != path:
            raise ScanError(f"{names[normalise(wheel.name)]} and {path} are the same project: give one of them")
        added |= wheel.installed(site, prefix)
    for old in distributions_in(root, site, root.names(site)):
        if old.name in names:
            removed += [old.info, *old.files()]
    return selection._replace(system=selection.system._replace(root=OverlayRoot(root, removed, added)))
