"""Which packages hold the libraries that wheels leave to the system. docs/advice.md describes the table."""

import os
from functools import cache
from typing import NamedTuple

from abiscan.data.suppliers import stem

PATH = os.path.join(os.path.dirname(__file__), "system_libraries.tsv")
DEBIAN_RELEASES = (11, 12, 13)

# Ubuntu's releases fall between Debian's. For these libraries each has the generation of the Debian that is nearest.
UBUNTU_NEAREST = {"20.04": 11, "22.04": 12, "24.04": 13}
SAME_IN_UBUNTU = ("libssl", "libcrypto", "libffi", "libtbb")
RENAMED_IN_UBUNTU = {"libjpeg62-turbo": "libjpeg62"}


class SystemLibrary(NamedTuple):
    """One generation of a library. A name is empty where there is no such package, or none is known."""

    soname: str
    debian: dict[int, str]  # by release: the package that holds it, and then any that it is of no use without
    development: str  # Debian's package with the link that has no number
    dnf: str
    apk: str
    conda: str


@cache
def load() -> tuple[SystemLibrary, ...]:
    with open(PATH, encoding="utf-8") as file:
        rows = [["" if cell == "-" else cell for cell in line.rstrip("\n").split("\t")] for line in file][1:]
    return tuple(
        SystemLibrary(soname, dict(zip(DEBIAN_RELEASES, debian, strict=True)), development, dnf, apk, conda)
        for soname, *debian, development, dnf, apk, conda in rows
    )


def generations(soname: str) -> list[SystemLibrary]:
    """List the known generations of a library, oldest first.

    A name without a number is matched as loosely as packages spell it for find_library: `libSDL2.so` is
    `libSDL2-2.0.so.0`, and `libhidapi.so` is `libhidapi-hidraw.so.0`.
    """
    name = stem(soname)
    found = [each for each in load() if each.soname.partition(".so")[0] == name]
    if found or ".so." in soname:
        return found
    for wanted in (name.lower(), f"lib{name}".lower(), name.lower().rstrip("-0123456789")):
        for each in load():
            own = each.soname.partition(".so")[0].lower()
            if own == wanted or (own.startswith(f"{wanted}-") and not _is_another_library(own, wanted)):
                found.append(each)
        if found:
            break
    return found


def _is_another_library(name: str, wanted: str) -> bool:
    """Say whether a name with a dash is a part of a library that also exists whole, as libpulse-simple is."""
    return not name[len(wanted) + 1].isdigit() and any(each.soname.startswith(f"{wanted}.so") for each in load())


def exactly(soname: str) -> SystemLibrary | None:
    return next((each for each in load() if each.soname == soname.rpartition("/")[2]), None)
