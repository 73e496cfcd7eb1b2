"""Damage real extension modules at random, and give them to every reader of constants and machine code.

    python -m tools.fuzz_code SECONDS MODULE.so...

A reader may raise ElfError. Anything else, or a slow read, stops the run and leaves the input in `crash.so`.
"""

import random
import sys
import time
from contextlib import suppress
from pathlib import Path

from abiscan.checks.binary import Binary
from abiscan.checks.cython.exports import Exports
from abiscan.checks.cython.imports import ClassImport, ImportReader, ListImport
from abiscan.checks.cython.lists import possible_lists
from abiscan.checks.cython.strings import string_tables
from abiscan.checks.numpy_build import build_of
from abiscan.elf.blob import BytesBlob
from abiscan.elf.code.reach import reach
from abiscan.elf.file import ElfFile
from abiscan.elf.layout import ElfError, Layout
from abiscan.elf.toolchain import compilers

SLOW_SECONDS = 10


def read_imports(binary):
    reader = ImportReader(binary.program)
    for found in list(reader.imports(lambda _: True)):
        if isinstance(found, ClassImport):
            reader.growth(found)
        elif isinstance(found, ListImport):
            for table in string_tables(binary) or [binary.constants.whole]:
                list(possible_lists(table, found.names_offset))


def read_exports(binary):
    exports = Exports(binary)
    exports.size("vendor.core.Shape")
    exports.lacks_class("Shape")
    for name in ("area", "zeta", "dgemm"):
        exports.may_export(name, is_function=True)
        exports.signature(name)
        exports.listed_signatures(name)


def read_numpy(binary):
    build_of(binary, (1, 19))
    names = [*binary.constants.addresses(b"_ARRAY_API\0"), *binary.constants.addresses(b"__pyx_capi__\0")]
    reach(binary.program, [site for name in names for site in binary.program.uses_of(name)])


def read_everything(data):
    """Return whether every reader came to its end."""
    compilers(BytesBlob(data))
    finished = 0
    for read in (readers := (read_imports, read_exports, read_numpy)):
        with suppress(ElfError):
            read(Binary(ElfFile(Layout(BytesBlob(data)))))
            finished += 1
    return finished == len(readers)


def mutated(data, chance):
    """Overwrite a few or many places, with noise, extreme numbers or other parts of the file."""
    damaged = bytearray(data)
    for _ in range(chance.choice([1, 10, 100, 1000])):
        size = chance.choice([1, 1, 4, 8, 64])
        at, other = chance.randrange(len(data) - size), chance.randrange(len(data) - size)
        if chance.random() < 0.8 and at < 4096:
            continue  # damaged tables keep the readers from the code
        damaged[at : at + size] = chance.choice(
            [chance.randbytes(size), b"\0" * size, b"\xff" * size, data[other : other + size]]
        )
    return bytes(damaged)


def main(seconds, *paths):
    modules, chance, runs = [Path(path).read_bytes() for path in paths], random.Random(), 0
    while time.process_time() < float(seconds):
        data, start = mutated(chance.choice(modules), chance), time.process_time()
        try:
            read_everything(data)
            assert time.process_time() - start < SLOW_SECONDS
        except Exception:
            Path("crash.so").write_bytes(data)
            raise
        runs += 1
    print(f"{runs} inputs")


if __name__ == "__main__":
    main(*sys.argv[1:])
