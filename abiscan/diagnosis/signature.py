"""The same C++ function under another mangled name: finding it, and showing how the two differ."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from abiscan.loader.binding import show
from abiscan.loader.objects import Loaded

_START = re.compile(r"_Z(?:T[VIS])?(?:N[KVRO]*)?(?:St)?")
_LENGTH = re.compile(r"[1-9]\d{0,3}")
_NEW_STRING = re.compile(r"B5cxx11|St7__cxx11")
_LONG_STRING = re.compile(r"basic_string(_view)?<char, std::char_traits<char>(, std::allocator<char>)? ?>")
_ALLOCATOR = re.compile(r", std::allocator<[^<>]*(<[^<>]*>[^<>]*)?> ?(?=>)")
_MOST_TRIED, _WIDTH = 4, 84


class Twin(NamedTuple):
    needed: str
    offered: str
    library: Loaded

    @property
    def renamed(self) -> tuple[str, str] | None:
        """The inline namespace that differs: as it is needed, and as it is offered."""
        pairs = zip(_components(self.needed), _components(self.offered), strict=True)
        return next(((old, new) for old, new in pairs if old != new), None)

    @property
    def is_other_string_abi(self) -> bool:
        if self.renamed or bool(_NEW_STRING.search(self.needed)) == bool(_NEW_STRING.search(self.offered)):
            return False
        return any(mark in self.needed + self.offered for mark in ("Ss", "B5cxx11"))

    @property
    def difference(self) -> str:
        if self.renamed:
            return f"the namespace {self.renamed[0]} is {self.renamed[1]} there"
        if self.is_other_string_abi:
            first, second = ("C++11", "old") if _NEW_STRING.search(self.needed) else ("old", "C++11")
            return f"it uses the {first} std::string ABI, and the library the {second} one"
        return "the function's signature has changed"


def _components(name: str) -> list[str]:
    """List the leading identifiers of a mangled name: namespaces, class, function."""
    start, found = _START.match(name), []
    at = start.end() if start else len(name)
    while length := _LENGTH.match(name, at):
        at = length.end() + int(length[0])
        found.append(name[length.end() : at])
        if start and "N" not in start[0]:
            break
    if special := re.match(r"[CD]\d|[a-z][a-zA-Z](?=E)", name[at:]) if start and "N" in start[0] else None:
        found.append(special[0])  # a constructor, destructor or operator
    return found


def find_twin(symbols: Sequence[str], scope: Iterable[Loaded]) -> Twin | None:
    from difflib import SequenceMatcher

    libraries = list(scope)
    for needed in [name for name in symbols if name.startswith("_Z")][:_MOST_TRIED]:
        parts = _components(needed)
        named = [part for part in parts[-2:] if f"{len(part)}{part}" in needed]
        if not named:
            continue
        # The last two parts narrow the search, unless the first of them may be the renamed namespace.
        tail = "".join(f"{len(part)}{part}" for part in (named[-1:] if re.search(r"\d", named[0]) else named))
        twins = [
            Twin(needed, offered, loaded)
            for loaded in libraries
            for name, _ in loaded.library.elf.symbols.exports(tail.encode("utf-8", "surrogateescape"))
            if (offered := show(name)) != needed
            and offered[:3] == needed[:3]
            and _same_function(parts, _components(offered))
        ]
        if twins:
            return max(
                twins[:50],
                key=lambda twin: SequenceMatcher(None, needed[:400], twin.offered[:400], autojunk=False).ratio(),
            )
    return None


def _same_function(first: list[str], second: list[str]) -> bool:
    """Compare two names, allowing for one renamed inline namespace, which differs only in its digits."""
    return (
        len(first) == len(second)
        and first[-1] == second[-1]
        and [re.sub(r"\d+", "", part) for part in first] == [re.sub(r"\d+", "", part) for part in second]
    )


def _tidy(name: str) -> str:
    return _ALLOCATOR.sub("", _LONG_STRING.sub(r"string\1", name)).replace(" >", ">")


def shorten(name: str) -> str:
    name = _tidy(name)
    return name if len(name) <= _WIDTH else name[: _WIDTH - 3] + "..."


def contrast(needed: str, offered: str) -> tuple[str, str]:
    """Cut two demangled signatures so that the first difference is in view."""
    pair = [_split(_tidy(name)) for name in (needed, offered)]
    first = next((n for n, (a, b) in enumerate(zip(pair[0][1], pair[1][1], strict=False)) if a != b), None)
    if first is None:
        first = max(min(len(pair[0][1]), len(pair[1][1])) - 1, 0)
    whole = [f"{head}({', '.join(parameters)}{tail}" if tail else head for head, parameters, tail in pair]
    if max(map(len, whole)) <= _WIDTH or pair[0][0] != pair[1][0] or not pair[0][2]:
        return shorten(whole[0]), shorten(whole[1])
    span = 1 if len(pair[0][1]) == len(pair[1][1]) else 2
    cut = []
    for head, items, tail in pair:
        kept = items[first : first + span]
        if first > 0:
            kept.insert(0, "...")
        if first + span < len(items):
            kept.append("...")
        cut.append(f"{head}({', '.join(kept)}{tail}")
    return cut[0], cut[1]


def _split(signature: str) -> tuple[str, list[str], str]:
    """Split a signature into its name, its parameters, and the closing bracket with what follows it."""
    end, depth, cuts = signature.rfind(")"), 0, list[int]()
    for at in range(end - 1, -1, -1):
        depth += (signature[at] in ")>") - (signature[at] in "(<")
        if depth < 0:
            edges = [at, *reversed(cuts), end]
            return signature[:at], [signature[a + 1 : b].strip() for a, b in pairwise(edges)], signature[end:]
        if depth == 0 and signature[at] == ",":
            cuts.append(at)
    return signature, [], ""
