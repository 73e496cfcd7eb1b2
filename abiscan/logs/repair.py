"""Gives a C++ symbol back the underscores that Markdown took for emphasis."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from abiscan.diagnosis import torch_releases
from abiscan.diagnosis.demangle import demangle

_LOOKS_MANGLED = re.compile(r"_?Z(N[KVRO]*|T[VIS]N?|St)?\d")
_GAP = re.compile(r"(?<=\d)(?=\D)|(?<=[ST])(?=[A-Z]|$)")  # where a name starts, or a substitution ends
_MOST_REPAIRED, _LONGEST = 10, 400


def repair(symbols: Sequence[str]) -> dict[str, str]:
    damaged = [name for name in symbols if _LOOKS_MANGLED.match(name) and len(name) <= _LONGEST][:_MOST_REPAIRED]
    candidates = {name: _candidates(name if name[0] == "_" else f"_{name}") for name in damaged}
    readable = demangle([*symbols, *(each for options in candidates.values() for each in options)])
    repaired = {
        name: next((each for each in options if readable[each] != each), name) for name, options in candidates.items()
    }
    return {name: repaired.get(name, name) for name in symbols}


def _candidates(name: str) -> list[str]:
    """The likeliest first: those that torch is known to export, then those that merely demangle."""
    if torch_releases.known([name]):
        return [name]
    doubled = [f"{name[: gap.start()]}__{name[gap.start() :]}" for gap in _GAP.finditer(name)]
    return [name, *torch_releases.known([*doubled, *_with_underscores(name)]), *doubled]


def _with_underscores(name: str) -> Iterator[str]:
    """Emphasis eats them in pairs, and one of a pair may have been the leading one or lain outside the symbol."""
    for at in range(3, len(name) + 1):
        yield f"{name[:at]}_{name[at:]}"
    for first, second in combinations([gap.start() for gap in _GAP.finditer(name)][:40], 2):
        yield f"{name[:first]}_{name[first:second]}_{name[second:]}"
