"""A Cython module `client.user`, compiled against one release of `vendor.core`, and other releases of that."""

import os
import subprocess
import sys
from pathlib import Path

from testdata.toolchain import run

# `.ci/run` installs these.
TOOLS = Path(__file__).parent.parent / ".venv" / "tools"

DECLARATIONS = """
cdef class Shape:
    cdef long first
    cdef long second
cdef class Spare:
    cdef int unused
cdef double area(double)
cdef double twice(double)
cdef long count(long)
cdef int zeta(int, int)
cdef unsigned long limit
"""
DEFINITIONS = """
cdef class Shape:
    pass
cdef class Spare:
    pass
cdef double area(double x): return 1
cdef double twice(double x): return 2
cdef long count(long x): return 3
cdef int zeta(int x, int y): return 4
"""
USER = """
from vendor.core cimport Shape, area, count, limit, zeta
def use(Shape shape): return area(1) + count(2) + zeta(3, 4) + limit + shape.first
"""
# Enough text that Cython 3.2 and later compress the string table.
PADDING = f"\nTEXT = {' '.join(f'line {number} of some text' for number in range(60))!r}\n"

# What each release changes in both files.
RELEASES = {
    "same": {},
    "class-shrank": {"    cdef long second\n": ""},
    "class-grew": {"    cdef long second\n": "    cdef long second, third\n"},
    "class-absent": {"Spare": "Extra"},
    "function-absent": {"area": "size"},
    "signature": {"long count(long": "short count(short"},
    "signature-of-another": {"double area(double": "long area(long"},
    "variable": {"long limit": "short limit"},
}
COMPILERS = {
    "gcc": "gcc -O2 -s",
    "gcc-unoptimised": "gcc -O0 -fcf-protection",
    "gcc-no-plt": "gcc -O3 -fno-plt -Wl,-z,pack-relative-relocs",
    "clang": "clang -O2 -s -fuse-ld=lld",
    "clang-aarch64": "clang -O2 -s -fuse-ld=lld -nostdlib --target=aarch64-linux-gnu -I/usr/aarch64-linux-gnu/include",
}


def write_sources(folder):
    """Write each release and the user into a folder of its own, and return their .pyx files by name."""
    sources = {}
    for release, changes in {**RELEASES, "user": {}}.items():
        package = folder / release / "vendor"
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
        for name, text in (("core.pxd", DECLARATIONS), ("core.pyx", DEFINITIONS + PADDING)):
            for old, new in changes.items():
                text = text.replace(old, new)
            (package / name).write_text(text)
        sources[release] = package / "core.pyx"
    sources["user"] = folder / "user" / "client" / "user.pyx"
    sources["user"].parent.mkdir()
    sources["user"].with_name("__init__.py").touch()
    sources["user"].write_text(USER + PADDING)
    return sources


def cythonize(cython, sources):
    """Write a .c file beside each source, with the Cython in that folder of TOOLS."""
    command = [sys.executable, "-m", "cython", "-3", *map(str, sources)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(TOOLS / cython)}, check=True)


def compile_module(host, compiler, source, *flags):
    """Return the shared object made from the .c file beside a source."""

    def make(path):
        run(
            *compiler.split(),
            *flags,
            "-w",
            "-shared",
            "-fPIC",
            f"-I{host.include}",
            source.with_suffix(".c"),
            "-o",
            path,
        )

    return host.shared_file((compiler, source, flags), ".so", make)


def install(site, distribution, files):
    """Copy files into site-packages, with empty __init__.py files and a record."""
    info = site / f"{distribution}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
    (info / "RECORD").write_text("".join(f"{name},,\n" for name in files))
    for name, source in files.items():
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).with_name("__init__.py").touch()
        (site / name).write_bytes(source.read_bytes() if source else b"")
