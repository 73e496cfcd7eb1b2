"""The account that an image's USER names, and what file modes let it do."""

from typing import NamedTuple

from abiscan.errors import ScanError
from abiscan.roots.base import Root

READ, SEARCH = 0o4, 0o1


class Ownership(NamedTuple):
    mode: int = 0o755
    uid: int = 0
    gid: int = 0


class User(NamedTuple):
    uid: int
    groups: frozenset[int]
    home: str

    def may(self, action: int, file: Ownership) -> bool:
        """Apply the kernel's rule: only the first of owner, group and others that fits counts."""
        if file.uid == self.uid:
            return bool(file.mode >> 6 & action)
        if file.gid in self.groups:
            return bool(file.mode >> 3 & action)
        return bool(file.mode & action)


def find_user(root: Root, setting: str) -> User:
    """Look up `user[:group]`, each a name or a number, as a container runtime does."""
    name, _, group = setting.partition(":")
    name = name or "0"
    accounts = [row for row in _rows(root, "/etc/passwd", 6) if _is_id(row[3])]
    account = next((row for row in accounts if name in (row[0], row[2])), None)
    if account:
        name, uid, gid, home = account[0], int(account[2]), int(account[3]), account[5]
    elif name in ("root", "0"):
        uid, gid, home = 0, 0, "/root"
    elif _is_id(name):
        uid, gid, home = int(name), 0, "/"
    else:
        raise ScanError("its USER is not in its /etc/passwd, so no container of it can start")
    groups = _rows(root, "/etc/group", 4)
    if not group:
        ids = {gid, *(int(row[2]) for row in groups if name in row[3].split(","))}
    elif _is_id(group):
        ids = {int(group)}
    else:
        ids = {int(row[2]) for row in groups if row[0] == group}
    return User(uid, frozenset(ids), home or "/")


def _rows(root: Root, path: str, fields: int) -> list[list[str]]:
    """Read the well-formed rows of /etc/passwd or /etc/group. The third field of both is a number."""
    rows = (line.strip().split(":") for line in root.text(path).splitlines())
    return [row for row in rows if len(row) >= fields and _is_id(row[2])]


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10
