"""Sonames that several files answer to, and the files that one of those copies is not good enough for."""

from typing import NamedTuple

from abiscan.loader.binding import Binder
from abiscan.loader.library import Library
from abiscan.loader.objects import Loaded
from abiscan.python.runtime import Runtime
from abiscan.scanner.candidates import Candidate
from abiscan.scanner.packages import Packages


class Contest(NamedTuple):
    """One copy of a library, in a process where it is loaded first."""

    soname: str
    fingerprint: int
    rivals: list[Candidate]  # they bring this copy
    victims: list[Candidate]  # they would fail with it


def find_contests(runtime: Runtime, packages: Packages) -> list[Contest]:
    copies: dict[str, dict[int, list[Candidate]]] = {}
    for candidate in packages.candidates.values():
        for soname, fingerprint in candidate.alone.brings.items() if not candidate.is_frozen_copy else ():
            copies.setdefault(soname, {}).setdefault(fingerprint, []).append(candidate)
    contests = []
    for soname, bringers in copies.items():
        for fingerprint, rivals in bringers.items() if len(bringers) > 1 else ():
            others = [each for users in bringers.values() if users is not rivals for each in users]
            if victims := _victims(runtime, soname, rivals, others):
                contests.append(Contest(soname, fingerprint, rivals, victims))
    return contests


def _victims(runtime: Runtime, soname: str, rivals: list[Candidate], others: list[Candidate]) -> list[Candidate]:
    load = rivals[0].alone.load
    if load is None or soname not in load.names:
        return []
    if not any(rival.module for rival in rivals):
        # A plain library is loaded only by its own package's code, so only those who import that can meet it.
        owners, dependencies = {rival.distribution for rival in rivals}, runtime.installation.catalogue.dependencies
        others = [each for each in others if owners & {each.distribution, *dependencies(each.distribution)}]
    copy, binder = load.names[soname].library, runtime.linker.binder
    by_user, by_libraries, victims = dict[Library, bool](), dict[object, bool](), []
    for candidate in others:
        alone = candidate.alone
        # Files that reach it only through the same libraries fare the same.
        key = candidate if soname in alone.links else frozenset(alone.brings.values())
        if key not in by_libraries:
            users = [user for user in (alone.load.scope if alone.load else ()) if user.dependencies.get(soname)]
            for user in users:
                if user.library not in by_user:
                    by_user[user.library] = _falls_short(copy, user, soname, binder)
            by_libraries[key] = any(by_user[user.library] for user in users)
        if by_libraries[key]:
            victims.append(candidate)
    return victims


def _falls_short(copy: Library, user: Loaded, soname: str, binder: Binder) -> bool:
    """Say whether a copy lacks something that an object takes from the one that it finds by itself."""
    own, elf, defined = user.dependencies[soname], user.library.elf, copy.elf.versions.defined
    versions = [need.name for need in elf.versions.needs if need.library == soname and not need.weak]
    if defined is not None and not defined.issuperset(versions):
        return True
    # Which library supplied a reference is not always on record, and depends on what this process has tried.
    lacking = elf.required - copy.offered
    taken = binder.supplied(own.library, lacking) if own else set()
    return bool(taken - binder.supplied(copy, taken))
