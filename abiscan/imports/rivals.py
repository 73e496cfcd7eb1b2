"""Sonames that several files answer to, and the modules that one of those files is not good enough for."""

from collections.abc import Iterable
from typing import NamedTuple

from abiscan.imports.entry import Entry
from abiscan.loader.binding import Binder
from abiscan.loader.library import Library
from abiscan.loader.objects import Loaded


class Contest(NamedTuple):
    soname: str
    victims: list[Entry]  # they would fail if this copy were loaded first
    rivals: list[Entry]  # they bring this copy


def find_contests(entries: Iterable[Entry], binder: Binder) -> list[Contest]:
    copies: dict[str, dict[Library, list[Entry]]] = {}
    for entry in entries:
        for name, loaded in entry.load.names.items() if entry.load else ():
            if "/" not in name:
                copies.setdefault(name, {}).setdefault(loaded.library, []).append(entry)
    contests = []
    for soname, bringers in copies.items():
        for copy, rivals in bringers.items() if len(bringers) > 1 else ():
            verdicts: dict[Library, bool] = {}
            victims = [
                entry
                for own, users in bringers.items()
                if own is not copy
                for entry in users
                if entry.load and any(_falls_short(copy, user, soname, binder, verdicts) for user in entry.load.scope)
            ]
            if victims:
                contests.append(Contest(soname, victims, rivals))
    return contests


def _falls_short(copy: Library, user: Loaded, soname: str, binder: Binder, verdicts: dict[Library, bool]) -> bool:
    """Whether a copy lacks something that an object takes from the one that it finds by itself."""
    own = user.dependencies.get(soname)
    if own is None:
        return False
    if user.library not in verdicts:
        elf, defined = user.library.elf, copy.elf.versions.defined
        versions = [need.name for need in elf.versions.needs if need.library == soname and not need.weak]
        taken = (elf.required & own.library.offered) - copy.offered
        lacks_version = defined is not None and not defined.issuperset(versions)
        verdicts[user.library] = lacks_version or bool(taken - binder.supplied(copy, taken))
    return verdicts[user.library]
