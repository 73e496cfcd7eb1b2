"""A filesystem held in memory and built up from an image's layers. Nothing is ever extracted by name."""

import errno
import posixpath
from collections.abc import Sequence

from abiscan.elf.blob import Blob
from abiscan.errors import ScanError
from abiscan.roots.base import Kind, Listing, Stat, Step
from abiscan.roots.confined import ConfinedRoot, os_error
from abiscan.roots.tar import Member, Type

MAX_ENTRIES = 3_000_000
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


class _Node:
    __slots__ = ("blob", "children", "layer", "link")

    def __init__(self, layer: int, blob: Blob | None = None, link: str | None = None, folder: bool = False) -> None:
        self.layer, self.blob, self.link = layer, blob, link
        self.children: dict[str, _Node] | None = {} if folder else None


class TreeRoot(ConfinedRoot):
    def __init__(self) -> None:
        super().__init__()
        self._top = _Node(0, folder=True)
        self._steps: list[tuple[int, str]] = []
        self._deleted: dict[str, tuple[int, _Node]] = {}  # the layer that removed each subtree, and the subtree
        self._entries = 0

    def apply(self, members: Sequence[Member], step: tuple[int, str] = (0, "")) -> None:
        """One more layer. Whiteouts act on lower layers only, wherever they stand in the tar."""
        self._steps.append(step)
        entries = []
        for member in members:
            folder, name = posixpath.split(posixpath.normpath("/" + member.name.lstrip("/")))
            if not name.startswith(_WHITEOUT):
                entries.append((folder, name, member))
            elif (parent := self._find(real := self.realpath(folder).rstrip("/"))) and parent.children:
                for victim in list(parent.children) if name == _OPAQUE else [name[len(_WHITEOUT) :]]:
                    if victim in parent.children:
                        self._deleted[f"{real}/{victim}"] = len(self._steps) - 1, parent.children.pop(victim)
        last_folder, children = "", {}
        for folder, name, member in entries:
            if name:
                if folder != last_folder:
                    last_folder, children = folder, self._make_folder(folder)
                self._add(children, name, member)
        self._folders = {"": ""}

    def _add(self, children: dict[str, _Node], name: str, member: Member) -> None:
        layer, old = len(self._steps) - 1, children.get(name)
        if member.type is Type.DIRECTORY and old and old.children is not None:
            return
        self._count()
        if member.type is Type.HARD_LINK:
            folder, target = posixpath.split(posixpath.normpath("/" + member.link.lstrip("/")))
            other = self._find(f"{self.realpath(folder).rstrip('/')}/{target}")
            if other is None or other.children is not None:
                raise ScanError(f"{member.name} is a hard link to {member.link}, which the image lacks")
            children[name] = _Node(layer, other.blob, other.link)
        else:
            link = member.link if member.type is Type.SYMLINK else None
            children[name] = _Node(layer, member.blob, link, member.type is Type.DIRECTORY)

    def _make_folder(self, path: str) -> dict[str, _Node]:
        """Parents need no entry of their own, and a link among them is followed."""
        node = self._find(path.rstrip("/"))
        if node is None or node.children is None:
            node = self._top
            for part in filter(None, self.realpath(path).split("/")):
                assert node.children is not None
                if part not in node.children or node.children[part].children is None:
                    self._count()
                    node.children[part] = _Node(len(self._steps) - 1, folder=True)
                node = node.children[part]
        assert node.children is not None
        return node.children

    def _count(self) -> None:
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            raise ScanError(f"it has more than the limit of {MAX_ENTRIES:,} entries")

    def _find(self, real: str, start: _Node | None = None) -> _Node | None:
        node: _Node | None = start or self._top
        for part in real.split("/")[1:]:
            if node is None or node.children is None:
                return None
            node = node.children.get(part)
        return node

    def _node(self, real: str) -> _Node:
        if node := self._find(real):
            return node
        raise os_error(errno.ENOENT, real)

    def step(self, path: str) -> Step | None:
        real = self.realpath(path)
        node = self._find(real)
        layer = node.layer if node else None
        above = real
        while layer is None and above:
            if above in self._deleted and self._find(real[len(above) :], self._deleted[above][1]):
                layer = self._deleted[above][0]
            above = above.rpartition("/")[0]
        return Step(*self._steps[layer], deleted=node is None) if layer is not None and self._steps[layer][0] else None

    def _link(self, real: str) -> str | None:
        node = self._find(real)
        return node.link if node else None

    def _stat(self, real: str) -> Stat:
        node = self._node(real)
        if node.blob is None:
            return Stat(Kind.SPECIAL if node.children is None else Kind.DIRECTORY, 0, node)
        return Stat(Kind.FILE, node.blob.size, id(node.blob))

    def _listing(self, real: str) -> Listing:
        found = Listing([], [], [])
        for name, node in (self._node(real).children or {}).items():
            (
                found.links if node.link is not None else found.files if node.children is None else found.directories
            ).append(name)
        return found

    def _open(self, real: str) -> Blob:
        node = self._node(real)
        if node.blob is None:
            raise os_error(errno.EINVAL if node.children is None else errno.EISDIR, real)
        return node.blob
