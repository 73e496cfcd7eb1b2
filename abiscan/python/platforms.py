"""What a file or a distribution was built for."""

from abiscan.elf.magic import machine_of, system_of
from abiscan.environment.distribution import Distribution
from abiscan.environment.tags import Platform, of_tag, wheel_differences
from abiscan.loader.library import Library
from abiscan.python.runtime import Runtime


def built_for(runtime: Runtime, path: str) -> Platform:
    """Work out a file's platform from its name, its first bytes and the C library that it needs."""
    named = of_tag("." + path.rpartition("/")[2].partition(".")[2])
    try:
        head = runtime.root.open(path).read(0, 64)
    except OSError:
        return named
    library = runtime.linker.shelf.get(path)
    needed = " ".join(library.elf.needed) if isinstance(library, Library) else ""
    libc = named.libc
    if "libc.musl-" in needed:
        libc = "musl"
    elif "libc.so.6" in needed:
        libc = "glibc"
    return Platform(system_of(head) or named.system, machine_of(head) or named.machine, libc, named.python)


def is_foreign(runtime: Runtime, distribution: Distribution) -> bool:
    """Say whether a distribution's wheel was built for another platform or Python."""
    return bool(wheel_differences(distribution.tags, runtime.platform))
