"""Small pieces of English."""

import re
from collections.abc import Iterable


def listed(items: Iterable[object], most: int = 3) -> str:
    """`a`, `a and b`, `a, b, c and 2 more`."""
    words = list(dict.fromkeys(map(str, items)))
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def natural(text: str) -> list[tuple[int, str]]:
    """A sort key that puts GLIBC_2.9 before GLIBC_2.34."""
    return [(len(part), part) if part.isdigit() else (0, part) for part in re.split(r"(\d+)", text)]


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def subject(items: Iterable[object], singular: str, plural: str, most: int = 3) -> str:
    """A list and the verb that agrees with it."""
    words = list(dict.fromkeys(map(str, items)))
    return f"{listed(words, most)} {singular if len(words) == 1 else plural}"
