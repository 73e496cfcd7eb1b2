"""From the targets that the user names to the environments to scan."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from abiscan.config import Options, expand_glob
from abiscan.elf.layout import MAGIC
from abiscan.environment.installation import Selection
from abiscan.environment.stranded import SITE_NAMES
from abiscan.errors import ScanError
from abiscan.roots.base import Kind, Root, System
from abiscan.roots.host import HostRoot
from abiscan.sources.interpreters import is_environment, named_python
from abiscan.sources.local import select

Progress = Callable[[int, int], None]  # the bytes of an image that are read, and in all
_TOOLS = ("docker", "podman", "registry")
_NATIVE_NAME = re.compile(r"\.(so(\.[\d.]+)?|pyd)$|^(python|pypy)[\d.]*t?d?m?(-dbg)?$")
_DIGEST = re.compile(r"@sha\d+:[0-9a-f]+$")
_HIDDEN = "***"


def batches(targets: Sequence[str]) -> list[list[str]]:
    """Group targets: wheels are installed together, and any other stands alone. No target is the empty batch."""
    named = [match for target in targets for match in expand_glob(_without_credentials(target))]
    wheels = [target for target in dict.fromkeys(named) if target.endswith(".whl")]
    others = [[target] for target in dict.fromkeys(named) if target not in wheels]
    return [*others, wheels] if wheels or not others else others


def resolve(batch: Sequence[str], options: Options, cleanup: ExitStack, progress: Progress) -> Iterator[Selection]:
    """Yield the environments of one batch.

    Raises ScanError, whose message follows the target's name. That may come after some environments, for the part of
    a target that cannot be scanned.
    """
    host = System(HostRoot(), {**os.environ, **options.env}, os.getcwd())
    target = batch[0] if batch else SITE_NAMES[0]
    if _is_remote(target) and (_HIDDEN in target or _without_credentials(target) != target):
        raise ScanError("a target takes no credentials: log in with `docker login` or `skopeo login`, or download it")
    if options.run_imports and target.endswith(".whl"):
        raise ScanError("--import cannot run a wheel that is not installed: install it, and scan the environment")
    if target.endswith(".whl"):
        from abiscan.sources.default import python_for
        from abiscan.sources.wheels import with_wheels

        python = named_python(host, options.python) if options.python else python_for(host)
        yield with_wheels(Selection(host, python), batch, cleanup)
    elif not batch or (target in SITE_NAMES and not os.path.lexists(target)):
        from abiscan.sources.default import default_pythons

        for python in [named_python(host, options.python)] if options.python else default_pythons(host):
            yield Selection(host, python)
    elif _is_image(host, target):
        if options.run_imports:
            raise ScanError("--import runs nothing of an image: start a container, and run abiscan inside it")
        yield from _in_image(target, options, cleanup, progress)
    else:
        yield from select(host, target, options.python and named_python(host, options.python))


def _is_remote(target: str) -> bool:
    return ("://" in target or target.partition(":")[0] in _TOOLS) and not os.path.lexists(target)


def _without_credentials(target: str) -> str:
    """Hide the login and the query of an image's name or a URL, since reports repeat the name of a target."""
    if not _is_remote(target):
        return target
    scheme, colon, name = target.partition(":")
    if "@" in _DIGEST.sub("", name):
        login = _DIGEST.sub("", name).rpartition("@")[0]
        name = ("//" if name.startswith("//") else "") + _HIDDEN + name.removeprefix(login)
    if "?" in name:
        name = f"{name.partition('?')[0]}?{_HIDDEN}"
    return scheme + colon + name


def _is_image(host: System, target: str) -> bool:
    """Say whether a target is an image or a root filesystem. Raises ScanError if it is nothing at all."""
    root, path = host.root, host.absolute(target)
    kind = root.kind(path)
    if kind is Kind.DIRECTORY:
        if is_environment(root, path):
            return False
        from abiscan.roots.manifest import holds_images

        return _is_root_filesystem(root, path) or holds_images(root, path)
    if _NATIVE_NAME.search(os.path.basename(target)) and (kind or root.readlink(path)):
        return False
    if kind is Kind.FILE:
        return root.open(path).read(0, 4) != MAGIC
    if kind is Kind.SPECIAL or target == "-" or target.partition(":")[0] in _TOOLS or _split_name(target)[1]:
        return True
    if root.is_denied(path):
        raise ScanError("Permission denied")
    if ":" in target:
        raise ScanError("no such file or folder; for an image, write docker:NAME or registry:NAME")
    raise ScanError("no such file or folder")


def _is_root_filesystem(root: Root, path: str) -> bool:
    if not root.is_dir(f"{path}/etc"):
        return False
    names = (name for lib in ("lib", "lib64", "usr/lib") for name in root.names(f"{path}/{lib}"))
    return root.is_dir(f"{path}/usr") or any(name.startswith("ld-") for name in names)


def _split_name(target: str) -> tuple[str, str | None]:
    """Split `archive.tar:NAME`, which chooses one image of several."""
    for colon in re.finditer(":", target) if not os.path.exists(target) else ():
        if os.path.exists(target[: colon.start()]):
            return target[: colon.start()], target[colon.end() :]
    return target, None


def _in_image(target: str, options: Options, cleanup: ExitStack, progress: Progress) -> Iterator[Selection]:
    from abiscan.roots.sources import ImageOpener
    from abiscan.sources.image import environments_in

    opener, (tool, _, name) = ImageOpener(cleanup, options.platform, progress), target.partition(":")
    if target == "-":
        system = opener.from_stdin()
    elif tool in _TOOLS and ":" in target and not os.path.exists(target):
        system = opener.from_tool(tool, name)
    else:
        system = opener.from_path(*_split_name(target))
    return environments_in(system, options.env, options.python)
