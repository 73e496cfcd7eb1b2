"""A filesystem held in memory and built up from an image's layers. Nothing is ever extracted by name."""

import errno
import posixpath
from collections.abc import Sequence

from abiscan.elf.blob import Blob
from abiscan.errors import ScanError
from abiscan.roots.base import Kind, Listing, Root, Stat, Step
from abiscan.roots.confined import ConfinedRoot, os_error
from abiscan.roots.tar import Member, Type
from abiscan.roots.users import READ, SEARCH, Ownership, User

MAX_ENTRIES = 3_000_000
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


class _Node:
    """A directory if it has `children`, a symlink if it has `link`, a file if it has `blob`, else a special file."""

    __slots__ = ("blob", "children", "layer", "link", "ownership")

    def __init__(
        self, layer: int, ownership: Ownership, blob: Blob | None = None, link: str | None = None, folder: bool = False
    ) -> None:
        self.layer, self.ownership, self.blob, self.link = layer, ownership, blob, link
        self.children: dict[str, _Node] | None = {} if folder else None


class TreeRoot(ConfinedRoot):
    def __init__(self) -> None:
        super().__init__()
        self._top = _Node(0, Ownership(), folder=True)
        self._steps: list[tuple[int, str]] = []
        self._deleted: dict[str, tuple[int, _Node]] = {}  # the layer that removed each subtree, and the subtree
        self._entries = 0

    def apply(self, members: Sequence[Member], step: tuple[int, str] = (0, "")) -> None:
        """Add one more layer. Whiteouts act on lower layers only, wherever they stand in the tar."""
        self._steps.append(step)
        entries, whiteouts = [], []
        for member in members:
            folder, name = posixpath.split(posixpath.normpath("/" + member.name.lstrip("/")))
            if name.startswith(_WHITEOUT):
                whiteouts.append((folder, name))
            elif name:
                entries.append((folder, name, member))
        if whiteouts:
            self._drop_replaced_links(entries)
        for folder, name in sorted(whiteouts):  # outer ones first, since they may remove a link above an inner one
            self._white_out(folder, name)
        last_folder, children = "", {}
        for folder, name, member in entries:
            if folder != last_folder:
                last_folder, children = folder, self._make_folder(folder)
            self._add(children, name, member)
        self._folders = {"": ""}

    def as_user(self, user: User) -> Root:
        """Return the finished tree as a user sees it."""
        return self if user.uid == 0 else _UserView(self, user)

    def _drop_replaced_links(self, entries: Sequence[tuple[str, str, Member]]) -> None:
        """Remove the symlinks that a layer replaces, so that its whiteouts cannot reach their old targets."""
        for folder, name, member in entries:
            if member.type in (Type.DIRECTORY, Type.SYMLINK):
                parent = self._find(self.realpath(folder).rstrip("/"))
                if parent and parent.children and (old := parent.children.get(name)) and old.link is not None:
                    del parent.children[name]

    def _white_out(self, folder: str, marker: str) -> None:
        real = self.realpath(folder).rstrip("/")
        parent = self._find(real)
        if parent is None or parent.children is None:
            return
        names = list(parent.children) if marker == _OPAQUE else [marker.removeprefix(_WHITEOUT)]
        for name in names:
            if name in parent.children:
                self._deleted[f"{real}/{name}"] = len(self._steps) - 1, parent.children.pop(name)

    def _add(self, children: dict[str, _Node], name: str, member: Member) -> None:
        layer, old = len(self._steps) - 1, children.get(name)
        if member.type is Type.DIRECTORY and old and old.children is not None:
            old.ownership = member.ownership
            return
        self._count()
        if member.type is Type.HARD_LINK:
            folder, target = posixpath.split(posixpath.normpath("/" + member.link.lstrip("/")))
            other = self._find(f"{self.realpath(folder).rstrip('/')}/{target}")
            if other is None or other.children is not None:
                raise ScanError(f"{member.name} is a hard link to {member.link}, which the image lacks")
            children[name] = _Node(layer, other.ownership, other.blob, other.link)
        else:
            link = member.link if member.type is Type.SYMLINK else None
            children[name] = _Node(layer, member.ownership, member.blob, link, folder=member.type is Type.DIRECTORY)

    def _make_folder(self, path: str) -> dict[str, _Node]:
        """Find or make a folder. Parents need no entry of their own, and a link among them is followed."""
        node = self._find(path.rstrip("/"))
        if node is None or node.children is None:
            node = self._top
            for part in filter(None, self.realpath(path).split("/")):
                assert node.children is not None
                if part not in node.children or node.children[part].children is None:
                    self._count()
                    node.children[part] = _Node(len(self._steps) - 1, Ownership(), folder=True)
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
        if layer is None:
            return None
        number, instruction = self._steps[layer]
        return Step(number, instruction, deleted=node is None) if number else None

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
            if node.link is not None:
                found.links.append(name)
            elif node.children is None:
                found.files.append(name)
            else:
                found.directories.append(name)
        return found

    def _open(self, real: str) -> Blob:
        node = self._node(real)
        if node.blob is None:
            raise os_error(errno.EINVAL if node.children is None else errno.EISDIR, real)
        return node.blob


class _UserView(ConfinedRoot):
    """A tree with its file modes enforced. What does not exist is absent, even inside a closed folder."""

    def __init__(self, tree: TreeRoot, user: User) -> None:
        super().__init__()
        self._tree, self._user = tree, user
        self._searchable = {"": True}

    def as_superuser(self) -> Root:
        return self._tree

    def step(self, path: str) -> Step | None:
        return self._tree.step(path)

    def closed_files(self, folder: str) -> list[str]:
        node = self._tree._find(self.realpath(folder).rstrip("/"))
        children = node.children if node and node.children else {}
        return [name for name, file in children.items() if file.blob and not self._user.may(READ, file.ownership)]

    def _may_search(self, real: str) -> bool:
        """Say whether a folder and all those above it let the user through."""
        if real not in self._searchable:
            node, allowed = self._tree._top, True
            for part in real.split("/")[1:]:
                node = (node.children or {})[part]
                allowed = allowed and self._user.may(SEARCH, node.ownership)
            self._searchable[real] = allowed
        return self._searchable[real]

    def _check(self, real: str, reading: bool) -> None:
        node = self._tree._node(real)
        if not self._may_search(real.rpartition("/")[0]) or (reading and not self._user.may(READ, node.ownership)):
            raise os_error(errno.EACCES, real)

    def _link(self, real: str) -> str | None:
        target = self._tree._link(real)
        if target is not None:
            self._check(real, reading=False)
        return target

    def _stat(self, real: str) -> Stat:
        self._check(real, reading=False)
        return self._tree._stat(real)

    def _listing(self, real: str) -> Listing:
        self._check(real, reading=True)
        return self._tree._listing(real)

    def _open(self, real: str) -> Blob:
        self._check(real, reading=True)
        return self._tree._open(real)
