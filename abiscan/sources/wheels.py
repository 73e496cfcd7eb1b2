"""An environment as it would be with some wheels installed."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from abiscan.elf.blob import Blob
from abiscan.environment.distribution import distributions_in, normalise
from abiscan.environment.installation import Installation, RefusedWheel, Selection
from abiscan.environment.tags import Platform, why_refused
from abiscan.errors import ScanError
from abiscan.loader.linker import Linker, StartError
from abiscan.roots.scratch import Scratch
from abiscan.roots.wheels import OverlayRoot, Wheel


def with_wheels(selection: Selection, paths: Sequence[str], cleanup: ExitStack) -> Selection:
    """Lay wheels over an environment in place of their projects. Notes those that an installer would refuse."""
    installation, root = Installation(selection), selection.system.root
    prefix = root.realpath(installation.interpreter.prefix)
    sites = [site for site in installation.path.sites if root.realpath(site).startswith(f"{prefix}/")]
    if not sites:
        raise ScanError(f"{selection.python} has no site-packages to install into")
    site = root.realpath(sites[0])
    added: dict[str, Blob] = {}
    installed: dict[str, str] = {}  # each project's wheel
    cleanup.callback((scratch := Scratch()).close)
    for path in paths:
        cleanup.callback((wheel := Wheel(path, scratch)).close)
        if (other := installed.setdefault(normalise(wheel.name), path)) != path:
            raise ScanError(f"{other} and {path} are the same project: give one of them")
        added |= wheel.installed(site, prefix)
    replaced = [old for old in distributions_in(root, site, root.names(site)) if old.name in installed]
    overlay = OverlayRoot(root, [path for old in replaced for path in (old.info, *old.files())], added)
    refused = tuple(_refused(installation, paths))
    return selection._replace(system=selection.system._replace(root=overlay), refused=refused)


def _refused(installation: Installation, paths: Sequence[str]) -> Iterator[RefusedWheel]:
    """Judge wheels by the tags in their file names, as installers do."""
    interpreter = installation.interpreter
    try:
        linker = Linker(installation.system, interpreter.path)
    except StartError:
        return  # the scan reports that
    own = Platform("Linux", linker.layout.machine_name, linker.libc.name, interpreter.release)
    for path in paths:
        file = posixpath.basename(path)
        try:
            name, version, _, tags = parse_wheel_filename(file)
        except InvalidWheelFilename:
            continue  # it was renamed, so only its files can tell
        if reason := why_refused(tags, interpreter, own, linker.libc.version):
            spelled = "-".join(file.removesuffix(".whl").split("-")[-3:])
            yield RefusedWheel(path, name, str(version), spelled, built_for=reason[0], here=reason[1])
