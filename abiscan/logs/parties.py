"""Finds the other party to a quarrel over a registry, which a log never names, among the modules of a scan."""

import mmap
import re
from collections.abc import Sequence

from abiscan.diagnosis.logged import LoggedFailure
from abiscan.model import Module
from abiscan.wording import listed

# Modules share their types only if this text is the same in both.
_REGISTRY = re.compile(rb"__pybind11_internals_v\w+")
_QUARRELS = ("registered-twice", "unknown-type")


def with_other_party(failure: LoggedFailure, modules: Sequence[Module]) -> LoggedFailure:
    """Name the other packages whose modules hold what was registered twice, or what was looked for in vain."""
    mark = _mark(failure)
    if failure.code not in _QUARRELS or failure.provider or not failure.package or not mark:
        return failure
    holders: dict[str, set[bytes]] = {}
    for module in modules:
        if (registry := _registry_of(module.path, mark)) is not None:
            holders.setdefault(module.name.partition(".")[0], set()).add(registry)
    own = holders.pop(failure.package, set())
    others = list(holders)
    if failure.tool == "pybind11":
        must_share = failure.code == "registered-twice"
        others = [name for name in others if any(holders[name]) and bool(own & holders[name]) == must_share]
    return failure._replace(provider=listed(others))


def _mark(failure: LoggedFailure) -> bytes:
    """Return bytes that each of the two parties has in its file."""
    if failure.code == "registered-twice":
        return failure.name.rpartition(".")[2].encode() + b"\0" if failure.kind == "type" else failure.name.encode()
    # Type information spells each part of a C++ name with its length in front.
    parts = failure.expected.partition("<")[0].split("::")
    return "".join(f"{len(part)}{part}" for part in parts if part).encode()


def _registry_of(path: str, mark: bytes) -> bytes | None:
    """Return the name of a module's pybind11 registry, which is empty if it has none, or None if it lacks the mark."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.find(mark) < 0:
                return None
            registry = _REGISTRY.search(data)
            return registry[0] if registry else b""
    except (OSError, ValueError):  # it is gone, or empty
        return None
