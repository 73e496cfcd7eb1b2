"""What a file's name or a wheel's tags say that it was built for."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_SYSTEMS = {"win": "Windows", "macosx": "macOS", "darwin": "macOS", "freebsd": "FreeBSD", "emscripten": "WebAssembly"}
_MACHINE = re.compile(r"x86_64|aarch64|i[36]86|ppc64le|powerpc64le|ppc64|s390x|riscv64|loongarch64|arm(?=v\d|-)")
_ALIASES = {"i686": "i386", "powerpc64le": "ppc64le"}


class Platform(NamedTuple):
    """None stands for "any" or "not said"."""

    system: str | None = None
    machine: str | None = None
    libc: str | None = None
    python: str | None = None  # such as 3.11 or 3.13t

    def differences(self, own: "Platform") -> list[tuple[str, str]]:
        """What it was built for and what is here, wherever they differ. Another system says it all."""
        if self.system and self.system != own.system:
            return [(self.system, own.system or "")]
        pairs = [(self.machine, own.machine, ""), (self.libc, own.libc, ""), (self.python, own.python, "Python ")]
        return [(word + built, word + here) for built, here, word in pairs if built and here and built != here]


def of_tag(text: str) -> Platform:
    """From a file's suffix, such as `.cpython-311-x86_64-linux-gnu.so`, or a wheel's ABI and platform tags."""
    system = next((name for word, name in _SYSTEMS.items() if re.search(rf"(?<![a-z]){word}", text)), None)
    system = system or {"pyd": "Windows", "dll": "Windows", "dylib": "macOS"}.get(text.rpartition(".")[2])
    machine = _MACHINE.search(text)
    libc = "musl" if "musl" in text else "glibc" if "manylinux" in text or "-gnu" in text else None
    number = re.search(r"(?:cpython-|\bcp)(\d)(\d+)(t?)", text)
    python = f"{number[1]}.{number[2]}{number[3]}" if number else "on PyPy" if "pypy" in text else None
    return Platform(system, machine and _ALIASES.get(machine[0], machine[0]), libc, python)


def wheel_differences(tags: Iterable[tuple[str, str, str]], own: Platform) -> list[tuple[str, str]]:
    """Those of the tag that fits best."""
    each = [of_tag(f"{abi}-{name}").differences(own) for _, abi, names in tags for name in names.split(".")]
    return min(each, key=len, default=[])
