"""conda's own record of a prefix. It is large, so it is read only for the files that a finding is about."""

import json
from functools import cached_property
from typing import Any, NamedTuple

from abiscan.roots.base import Root


class CondaPackage(NamedTuple):
    name: str
    version: str
    depends: tuple[str, ...]
    files: frozenset[str]  # absolute

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class CondaPrefix:
    def __init__(self, root: Root, prefix: str) -> None:
        self._root, self.prefix = root, prefix
        self._read: dict[str, CondaPackage | None] = {}

    @cached_property
    def _records(self) -> dict[str, str]:
        """Each package's record file, by name."""
        names = self._root.names(f"{self.prefix}/conda-meta")
        return {name.rsplit("-", 2)[0]: name for name in names if name.endswith(".json")}

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {name: self._root.text(f"{self.prefix}/conda-meta/{file}") for name, file in self._records.items()}

    def package(self, name: str) -> CondaPackage | None:
        if name not in self._read and name in self._records:
            try:
                self._read[name] = self._parse(
                    json.loads(self._root.text(f"{self.prefix}/conda-meta/{self._records[name]}"))
                )
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                self._read[name] = None
        return self._read.get(name)

    def _parse(self, record: Any) -> CondaPackage:
        return CondaPackage(
            str(record["name"]),
            str(record["version"]),
            tuple(map(str, record.get("depends", ()))),
            frozenset(f"{self.prefix}/{path}" for path in record.get("files", ())),
        )

    def absent_dependencies(self, packages: list[CondaPackage]) -> list[str]:
        """List the requirements of some packages, direct or not, on packages that are not installed at all."""
        absent: dict[str, str] = {}
        waiting = list(packages)
        for package in waiting:
            for spec in package.depends:
                other = self.package(name := spec.split(" ")[0])
                if other is None and not name.startswith("__"):
                    absent.setdefault(name, spec)
                elif other and other not in waiting:
                    waiting.append(other)
        return list(absent.values())

    def owners(self, path: str, likely: str = "") -> list[CondaPackage]:
        """Find the packages that list a file. A right guess at the name saves reading the other records."""
        guess = self.package(likely)
        if guess and path in guess.files:
            return [guess]
        quoted = json.dumps(path.removeprefix(f"{self.prefix}/"), ensure_ascii=False)
        packages = (self.package(name) for name, text in self._texts.items() if quoted in text)
        return [package for package in packages if package and path in package.files]
