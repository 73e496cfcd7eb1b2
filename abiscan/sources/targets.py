"""From the targets that the user names to the environments to scan."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from abiscan.elf.layout import MAGIC
from abiscan.environment.installation import Selection
from abiscan.errors import ScanError
from abiscan.roots.base import Kind, System
from abiscan.roots.host import HostRoot
from abiscan.sources.local import SITE_NAMES, default_python, is_environment, named_python, select

_TOOLS = ("docker", "podman", "registry")
_NATIVE_NAME = re.compile(r"\.(so(\.[\d.]+)?|pyd)$|^(python|pypy)[\d.]*[tmd]?$")


class Request(NamedTuple):
    python: str | None
    variables: Mapping[str, str]  # on top of the host's or the image's
    platform: str | None
    progress: Callable[[int, int], None]


def batches(targets: Sequence[str]) -> list[list[str]]:
    """Wheels are installed together; every other target stands alone. No target at all is the empty batch."""
    wheels = [target for target in targets if target.endswith(".whl")]
    others = [[target] for target in dict.fromkeys(targets) if target not in wheels]
    return [*others, wheels] if wheels or not others else others


def resolve(batch: Sequence[str], request: Request, cleanup: ExitStack) -> Iterator[Selection]:
    """Raises ScanError, whose message follows the target's name."""
    host = System(HostRoot(), {**os.environ, **request.variables}, os.getcwd())
    target = batch[0] if batch else SITE_NAMES[0]
    if target.endswith(".whl"):
        from abiscan.sources.wheels import with_wheels

        yield with_wheels(_chosen(host, request), batch, cleanup)
    elif not batch or (target in SITE_NAMES and not os.path.lexists(target)):
        yield _chosen(host, request)
    elif _is_image(host, target):
        yield from _in_image(target, request, cleanup)
    else:
        yield select(host, target, request.python and named_python(host, request.python))


def _chosen(host: System, request: Request) -> Selection:
    return Selection(host, named_python(host, request.python) if request.python else default_python(host))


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


def _in_image(target: str, request: Request, cleanup: ExitStack) -> list[Selection]:
    from abiscan.roots.sources import ImageOpener
    from abiscan.sources.image import environments_in

    opener, (tool, _, name) = ImageOpener(cleanup, request.platform, request.progress), target.partition(":")
    if target == "-":
        system = opener.from_stdin()
    elif tool in _TOOLS and ":" in target and not os.path.exists(target):
        system = opener.from_tool(tool, name)
    else:
        system = opener.from_path(*_split_name(target))
    system = system._replace(variables={**system.variables, **request.variables})
    return [Selection(system, named_python(system, request.python))] if request.python else environments_in(system)
