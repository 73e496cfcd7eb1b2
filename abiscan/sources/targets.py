"""From the targets that the user names to the environments to scan."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from abiscan.config import Options
from abiscan.elf.layout import MAGIC
from abiscan.environment.installation import Selection
from abiscan.errors import ScanError
from abiscan.roots.base import Kind, System
from abiscan.roots.host import HostRoot
from abiscan.sources.local import SITE_NAMES, default_python, is_environment, named_python, select

Progress = Callable[[int, int], None]  # the bytes of an image that are read, and in all
_TOOLS = ("docker", "podman", "registry")
_NATIVE_NAME = re.compile(r"\.(so(\.[\d.]+)?|pyd)$|^(python|pypy)[\d.]*[tmd]?$")


def batches(targets: Sequence[str]) -> list[list[str]]:
    """Wheels are installed together; every other target stands alone. No target at all is the empty batch."""
    wheels = [target for target in targets if target.endswith(".whl")]
    others = [[target] for target in dict.fromkeys(targets) if target not in wheels]
    return [*others, wheels] if wheels or not others else others


def resolve(batch: Sequence[str], options: Options, cleanup: ExitStack, progress: Progress) -> Iterator[Selection]:
    """Raises ScanError, whose message follows the target's name."""
    host = System(HostRoot(), {**os.environ, **options.env}, os.getcwd())
    target = batch[0] if batch else SITE_NAMES[0]
    if target.endswith(".whl"):
        from abiscan.sources.wheels import with_wheels

        yield with_wheels(_chosen(host, options), batch, cleanup)
    elif not batch or (target in SITE_NAMES and not os.path.lexists(target)):
        yield _chosen(host, options)
    elif _is_image(host, target):
        yield from _in_image(target, options, cleanup, progress)
    else:
        yield select(host, target, options.python and named_python(host, options.python))


def _chosen(host: System, options: Options) -> Selection:
    return Selection(host, named_python(host, options.python) if options.python else default_python(host))


def _is_image(host: System, target: str) -> bool:
    root, path = host.root, host.absolute(target)
    kind = root.kind(path)
    if kind is Kind.DIRECTORY:
        has_loader = any(
            name.startswith("ld-") for lib in ("lib", "lib64", "usr/lib") for name in root.names(f"{path}/{lib}")
        )
        is_root = root.is_dir(f"{path}/etc") and (has_loader or root.is_dir(f"{path}/usr"))
        is_layout = root.is_file(f"{path}/oci-layout") or '"Layers"' in root.text(f"{path}/manifest.json")
        return is_layout or (is_root and not is_environment(root, path))
    if _NATIVE_NAME.search(os.path.basename(target)) and (kind or root.readlink(path)):
        return False
    if kind is Kind.FILE:
        return root.open(path).read(0, 4) != MAGIC
    if kind is Kind.SPECIAL or target == "-" or target.partition(":")[0] in _TOOLS or _split_name(target)[1]:
        return True
    raise ScanError("no such file or folder" + "; for an image, write docker:NAME or registry:NAME" * (":" in target))


def _split_name(target: str) -> tuple[str, str | None]:
    """`archive.tar:NAME` chooses one image of several."""
    for colon in re.finditer(":", target) if not os.path.exists(target) else ():
        if os.path.exists(target[: colon.start()]):
            return target[: colon.start()], target[colon.end() :]
    return target, None


def _in_image(target: str, options: Options, cleanup: ExitStack, progress: Progress) -> list[Selection]:
    from abiscan.roots.sources import ImageOpener
    from abiscan.sources.image import environments_in

    opener, (tool, _, name) = ImageOpener(cleanup, options.platform, progress), target.partition(":")
    if target == "-":
        system = opener.from_stdin()
    elif tool in _TOOLS and ":" in target and not os.path.exists(target):
        system = opener.from_tool(tool, name)
    else:
        system = opener.from_path(*_split_name(target))
    system = system._replace(variables={**system.variables, **options.env})
    return [Selection(system, named_python(system, options.python))] if options.python else environments_in(system)
