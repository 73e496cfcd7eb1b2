"""Check abiscan/data/system_libraries.tsv against Debian's own index of files, which apt fetches and verifies."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from abiscan.data import system_libraries
from abiscan.data.system_libraries import SystemLibrary

SUITES = {11: "bullseye", 12: "bookworm", 13: "trixie"}
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_TARGET = "Acquire::IndexTargets::deb::Contents-deb"
_CONTENTS = ("MetaKey=$(COMPONENT)/Contents-$(ARCHITECTURE)", "ShortDescription=Contents", "Description=Contents")
# The loader's default folders, and those from which update-alternatives links into them.
_LIBRARY = re.compile(
    r"(?:usr/)?lib/(?:x86_64-linux-gnu/(?:blas/|lapack/|openblas-pthread/)?)?([^/\s]+\.so\S*)\s+(\S+)"
)


def own_mirror() -> str:
    """Return the mirror that this system's apt takes Debian from."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()
    if not mirrors:
        sys.exit("apt knows no mirror of Debian: run `apt-get update`, or name one with --mirror")
    return mirrors[0]


def fetch(suite: str, mirror: str, folder: Path, with_contents: bool) -> None:
    """Update a private copy of apt's lists. The system's own are left alone."""
    (folder / "partial").mkdir()
    (folder / "sources.list").write_text(f"deb [arch=amd64 signed-by={_KEYRING}] {mirror} {suite} main\n")
    options = [f"Dir::Etc::SourceList={folder}/sources.list", "Dir::Etc::SourceParts=-", f"Dir::State::Lists={folder}"]
    options += [f"Dir::Cache={folder}", "APT::Update::Error-Mode=any"]
    options += [f"{_TARGET}::{each}" for each in _CONTENTS] if with_contents else [f"{_TARGET}::DefaultEnabled=false"]
    subprocess.run(["apt-get", "update", "-qq", *(f"-o{each}" for each in options)], check=True)


def lines_of(folder: Path, pattern: str) -> list[str]:
    command = ["/usr/lib/apt/apt-helper", "cat-file", *folder.glob(pattern)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout.splitlines()


def holders(contents: Iterable[str]) -> dict[str, set[str]]:
    """Map the name of each library in a Contents file to the packages that hold it."""
    found: dict[str, set[str]] = {}
    for match in filter(None, map(_LIBRARY.fullmatch, contents)):
        found.setdefault(match[1], set()).update(each.rpartition("/")[2] for each in match[2].split(","))
    return found


def faults(row: SystemLibrary, release: int, packages: set[str], held: dict[str, set[str]] | None) -> Iterator[str]:
    """Yield what is wrong with a row. Without `held`, only whether its packages exist can be told."""
    names = row.debian[release].split()
    for name in [*names, *([row.development] if names and row.development else [])]:
        if name not in packages:
            yield f"there is no package {name}"
    if held is None:
        return
    actual = held.get(row.soname, set())
    if names and names[0] not in actual:
        yield f"{names[0]} does not hold it" + (f", but {', '.join(sorted(actual))} does" if actual else "")
    if actual and not names:
        yield f"the table has no package, but {', '.join(sorted(actual))} holds it"


def check(release: int, mirror: str, names_only: bool) -> int:
    """Print a release's faults, and count them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # apt downloads as a user of its own
        fetch(SUITES[release], mirror, folder, with_contents=not names_only)
        listed = lines_of(folder, "*_Packages*")
        packages = {line.removeprefix("Package: ") for line in listed if line.startswith("Package: ")}
        held = None if names_only else holders(lines_of(folder, "*_Contents-amd64*"))
    rows = system_libraries.load()
    found = [f"{row.soname}: {fault}" for row in rows for fault in faults(row, release, packages, held)]
    print(*found, f"Debian {release}: {len(found)} faults in {len(rows)} libraries", sep="\n")
    return len(found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=int, choices=SUITES, action="append", help="default: all")
    parser.add_argument("--mirror", help="default: the one that this system's apt uses")
    parser.add_argument("--names-only", action="store_true", help="check only that the packages exist")
    args = parser.parse_args()
    try:
        counts = [check(release, args.mirror or own_mirror(), args.names_only) for release in args.release or SUITES]
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        print(
            f"apt could not fetch the index, so that release is unchecked: {error.__class__.__name__}", file=sys.stderr
        )
        return 2
    return int(any(counts))


if __name__ == "__main__":
    sys.exit(main())
