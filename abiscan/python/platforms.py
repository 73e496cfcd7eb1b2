"""What a file or a distribution was built for."""

from abiscan.elf.magic import machine_of, system_of
from abiscan.environment.distribution import Distribution
from abiscan.environment.tags import Platform, of_tag, wheel_differences
from abiscan.loader.library import Library
from abiscan.python.runtime import Runtime


def built_for(runtime: Runtime, path: str) -> Platform:
    """What a file's name and first bytes say."""
    named = of_tag("." + path.rpartition("/")[2].partition(".")[2])
    try:
        head = runtime.root.open(path).read(0, 64)
    except OSError:
        return named
    library = runtime.linker.shelf.get(path)
    needed = " ".join(library.elf.needed) if isinstance(library, Library) else ""
    libc = "musl" if "libc.musl-" in needed else "glibc" if "libc.so.6" in needed else named.libc
    return Platform(system_of(head) or named.system, machine_of(head) or named.machine, libc, named.python)


def is_foreign(runtime: Runtime, distribution: Distribution) -> bool:
    return bool(wheel_differences(distribution.tags, runtime.platform))
