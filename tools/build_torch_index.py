"""Rebuild abiscan/data/torch_index.bin from the x86-64 Linux wheel of every torch release.

Wheels come through pip, one at a time, and are deleted once read. What each held is kept in CACHE_DIR, so a later
run fetches only new releases.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from packaging.version import Version

from abiscan.data import torch_index
from abiscan.elf.file import ElfFile
from abiscan.elf.layout import Layout
from abiscan.roots.host import HostRoot

PYTHONS = [f"3.{minor}" for minor in range(6, 17)]
PLATFORMS = ["manylinux1_x86_64", "manylinux2014_x86_64", *(f"manylinux_2_{n}_x86_64" for n in range(17, 40))]
OWN_LIBRARY = re.compile(r"torch/lib/lib(torch|c10|caffe2|shm)\w*\.so(\.1)?")
# The libraries also export MKL, protobuf and the like, which say nothing about torch and would triple the index.
OWN_SYMBOL = re.compile(rb"N[KVRO]*(2at|3c10|4c10d|5torch|6caffe2)\d|^_Z\d+_*TH|^_*TH|^aoti_|^torch_|^_Z\w*\dTHP")
CUDA_RUNTIME = re.compile(rb"libcudart[-\w]*\.so\.(\d+)")


def pip(python: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    target = ["--only-binary=:all:", f"--python-version={python}", *(f"--platform={name}" for name in PLATFORMS)]
    return subprocess.run(
        [sys.executable, "-m", "pip", "--isolated", *arguments, *target], capture_output=True, text=True
    )


def pythons_by_version() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for python in PYTHONS:
        listed = re.search(r"Available versions: (.*)", pip(python, "index", "versions", "torch").stdout)
        for version in listed[1].split(", ") if listed else ():
            if Version(version) >= Version("1.0") and not Version(version).local:
                found.setdefault(version, []).append(python)
    return dict(sorted(found.items(), key=lambda item: Version(item[0])))


def names_in_wheel(version: str, python: str) -> set[bytes]:
    """Its own symbols, the names of the libraries that it ships, and the CUDA runtime that it needs."""
    names: set[bytes] = set()
    with tempfile.TemporaryDirectory() as scratch:
        done = pip(python, "download", "--no-deps", "--no-cache-dir", f"--dest={scratch}", f"torch==={version}")
        if done.returncode:
            sys.exit(done.stderr)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            for member in filter(OWN_LIBRARY.fullmatch, wheel.namelist()):
                copy = Path(scratch, "library")
                with wheel.open(member) as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target, 1 << 20)
                elf = ElfFile(Layout(HostRoot().open(str(copy))))
                names.update(name for name, _ in elf.symbols.exports() if OWN_SYMBOL.search(name))
                names.update(filter(CUDA_RUNTIME.match, map(str.encode, elf.needed)), [Path(member).name.encode()])
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", metavar="CACHE_DIR", type=Path)
    cache = parser.parse_args().cache
    cache.mkdir(parents=True, exist_ok=True)
    releases = {}
    for version, pythons in pythons_by_version().items():
        kept = cache / f"{version}.txt"
        if not kept.exists():
            kept.write_bytes(b"\n".join(sorted(names_in_wheel(version, pythons[-1]))))
        names = kept.read_bytes().split(b"\n")
        cuda = next((match[1].decode() for match in map(CUDA_RUNTIME.match, names) if match), None)
        releases[torch_index.Release(version, tuple(pythons), cuda)] = [n for n in names if not CUDA_RUNTIME.match(n)]
        print(f"{version}: {len(names)} names, CUDA {cuda}", flush=True)
    size = Path(torch_index.PATH).write_bytes(torch_index.encode(releases))
    print(f"{len(releases)} releases in {size} bytes")


if __name__ == "__main__":
    main()
