"""What every diagnosis of one environment can consult, and the advice that it has given so far."""

import posixpath
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from abiscan.data.suppliers import stem
from abiscan.diagnosis.shell import Shell
from abiscan.environment.conda import CondaPackage
from abiscan.environment.distribution import Distribution
from abiscan.loader.library import Library
from abiscan.loader.objects import Loaded
from abiscan.model import Evidence, Fix
from abiscan.scanner.result import Scan
from abiscan.wording import basename

if TYPE_CHECKING:
    from abiscan.diagnosis.installer import Installer
    from abiscan.diagnosis.requirements import Requirements

_USUAL_PLACES = ("/usr/local/lib", "/usr/local/lib64", "/usr/local/cuda/lib64")


class Scene:
    def __init__(self, scan: Scan) -> None:
        self.scan, self.runtime, self.inventory = scan, scan.runtime, scan.runtime.installation.inventory
        self.root, self.linker, self.catalogue = (
            self.runtime.root,
            self.runtime.linker,
            self.runtime.installation.catalogue,
        )
        self.shell = Shell(self.runtime.installation.system)
        self.advice: dict[str, Fix] = {}  # the fix that brings about each pin
        self.pins: dict[str, str] = {}  # the release of each project that earlier advice settles on

    @cached_property
    def installer(self) -> "Installer":
        from abiscan.diagnosis.installer import Installer

        return Installer(self.runtime, self.shell)

    @cached_property
    def requirements(self) -> "Requirements":
        from abiscan.diagnosis.requirements import Requirements  # packaging is slow to import

        return Requirements(self.runtime)

    def owner(self, path: str) -> Distribution | None:
        return self.catalogue.owner(self.catalogue.tidy(path))

    def conda_owners(self, path: str) -> list[CondaPackage]:
        conda = self.catalogue.conda
        if conda is None or not (tidy := self.catalogue.tidy(path)).startswith(f"{conda.prefix}/"):
            return []
        return conda.owners(tidy) or conda.owners(self.root.realpath(tidy))

    def describe(self, path: str) -> str:
        """Who installed a file."""
        owner = self.owner(path) or next(iter(self.conda_owners(path)), None)
        return str(owner) if owner else "the system" if self.is_system(path) else ""

    def is_system(self, path: str) -> bool:
        return posixpath.dirname(self.catalogue.tidy(path)) in self.linker.libc.directories

    def short(self, path: str) -> str:
        """From the sys.path entry that holds it."""
        tidy = self.catalogue.tidy(path)
        inside = [entry for entry in self.runtime.installation.path.entries if tidy.startswith(f"{entry}/")]
        return tidy[len(max(inside, key=len)) + 1 :] if inside else tidy

    def picked(self, loaded: Loaded) -> Evidence:
        return Evidence(
            "picked", self.short(loaded.path), ", ".join(filter(None, [rule_of(loaded), self.describe(loaded.path)]))
        )

    def history(self, path: str) -> list[Evidence]:
        """The step of an image's build that wrote or deleted a file."""
        step = self.root.step(path)
        if step is None:
            return []
        return [
            Evidence(
                "layer",
                f"step {step.number} {'deleted' if step.deleted else 'added'} {basename(path)}",
                step.instruction,
            )
        ]

    @cached_property
    def _on_disk(self) -> dict[str, list[str]]:
        """The libraries in the environment and in the usual places, by what their generations have in common."""
        interpreter, search = self.runtime.installation.interpreter, self.linker.search
        folders = [
            f"{interpreter.prefix}/lib",
            f"{interpreter.base_prefix}/lib",
            *(p.directory for p in search.library_path),
        ]
        folders += [
            *_USUAL_PLACES,
            *(f"/opt/{name}/{lib}" for name in self.root.names("/opt") for lib in ("lib", "lib64")),
        ]
        paths = [file.path for file in self.inventory.files]
        paths += [
            f"{folder}/{name}" for folder in dict.fromkeys(folders) for name in self.root.names(folder) if ".so" in name
        ]
        paths += filter(None, map(search.cache.lookup, search.cache.names()))
        found: dict[str, list[str]] = {}
        for path in dict.fromkeys(paths):
            found.setdefault(stem(path), []).append(path)
        return found

    def copies(self, soname: str) -> Iterator[str]:
        """Loadable files of exactly this name."""
        paths = [
            *self._on_disk.get(stem(soname), ()),
            *(f"{folder}/{soname}" for folder in self.linker.libc.directories),
        ]
        return (path for path in paths if basename(path) == soname and isinstance(self.linker.shelf.get(path), Library))

    def other_generation(self, soname: str) -> tuple[str, str] | None:
        """The path and soname of the same library under another number."""
        for path in self._on_disk.get(stem(soname), ()) if ".so." in soname else ():
            library = self.linker.shelf.get(path)
            other = library.elf.soname if isinstance(library, Library) else None
            if (
                other
                and other != soname
                and ".so." in other
                and other.partition(".so.")[0] == soname.partition(".so.")[0]
            ):
                return path, other
        return None


def rule_of(loaded: Loaded) -> str:
    place = loaded.place
    if place.owner:
        return f"by the {place.rule} of {basename(place.owner)}"
    return {"path": "by its path", "default": "in a default folder"}.get(place.rule, f"by {place.rule}")
