"""What the loader needs to know about each processor, from its ELF ABI supplement."""

from typing import NamedTuple


class Machine(NamedTuple):
    triplet: str
    cache_flags: int | None = None  # how ld.so.cache marks this ABI
    jump_slot: int | None = None
    initial_exec: frozenset[int] = frozenset()
    tls_descriptor: int | None = None
    relocations: frozenset[int] | None = None  # all that glibc applies; None where that is not checked
    stack_executable_by_default: bool = False


MACHINES = {
    "x86_64": Machine(
        "x86_64-linux-gnu",
        0x0303,
        7,
        frozenset({18}),
        36,
        frozenset({0, 1, 2, 5, 6, 7, 8, 10, 16, 17, 18, 32, 33, 36, 37, 38}),
        stack_executable_by_default=True,
    ),
    "aarch64": Machine(
        "aarch64-linux-gnu", 0x0A03, 1026, frozenset({1030}), 1031, frozenset({0, 257, *range(1024, 1033)})
    ),
    "i386": Machine("i386-linux-gnu", 0x0003, 7, frozenset({14, 37}), 41, stack_executable_by_default=True),
    "arm": Machine("arm-linux-gnueabihf", 0x0903, 22, frozenset({19}), 13, stack_executable_by_default=True),
    "ppc64le": Machine("powerpc64le-linux-gnu", 0x0503, 21, frozenset({73})),
    "ppc64": Machine("powerpc64-linux-gnu", 0x0503, 21, frozenset({73})),
    "s390x": Machine("s390x-linux-gnu", 0x0403, 11, frozenset({56}), stack_executable_by_default=True),
    "riscv64": Machine("riscv64-linux-gnu", 0x1003, 5, frozenset({11})),
    "loongarch64": Machine("loongarch64-linux-gnu", 0x1203, 5, frozenset({11})),
}


def machine(name: str) -> Machine:
    return MACHINES.get(name) or Machine(f"{name}-linux-gnu")
