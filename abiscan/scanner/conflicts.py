"""Sonames that several files answer to, and the modules that one of those files is not good enough for."""

from collections.abc import Iterable
from typing import NamedTuple

from abiscan.environment.catalogue import Catalogue
from abiscan.loader.binding import Binder
from abiscan.loader.library import Library
from abiscan.loader.objects import Loaded
from abiscan.scanner.entry import Entry


class Contest(NamedTuple):
    soname: str
    victims: list[Entry]  # they would fail if this copy were loaded first
    rivals: list[Entry]  # they bring this copy


def find_contests(entries: Iterable[Entry], binder: Binder, catalogue: Catalogue) -> list[Contest]:
    copies: dict[str, dict[int, list[Entry]]] = {}
    for entry in entries:
        for name, fingerprint in (entry.brings or {}).items():
            copies.setdefault(name, {}).setdefault(fingerprint, []).append(entry)
    contests = []
    for soname, bringers in copies.items():
        for rivals in bringers.values() if len(bringers) > 1 else ():
            if not (load := rivals[0].load) or soname not in load.names:
                continue
            copy, others = (
                load.names[soname].library,
                [e for users in bringers.values() if users is not rivals for e in users],
            )
            if not any(rival.module for rival in rivals):
                # A plain library is loaded only by its own package's code, so only those who import that can meet it.
                owners = {rival.distribution for rival in rivals}
                others = [e for e in others if owners & {e.distribution, *catalogue.dependencies(e.distribution)}]
            victims = _victims(soname, copy, others, binder)
            if victims:
                contests.append(Contest(soname, victims, rivals))
    return contests


def _victims(soname: str, copy: Library, entries: list[Entry], binder: Binder) -> list[Entry]:
    by_user, by_libraries, victims = dict[Library, bool](), dict[object, bool](), []
    for entry in entries:
        # Modules that reach it only through the same libraries fare the same.
        key = entry if soname in entry.links else frozenset((entry.brings or {}).values())
        if key not in by_libraries:
            scope = entry.load.scope if entry.load else ()
            by_libraries[key] = any(_falls_short(copy, user, soname, binder, by_user) for user in scope)
        if by_libraries[key]:
            victims.append(entry)
    return victims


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
