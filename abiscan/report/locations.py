"""The line of the repository that brings a package in. A .so is not in the repository, so CI points there."""

import re
from functools import cached_property
from glob import glob
from pathlib import Path
from typing import NamedTuple

from abiscan.model import Finding, Report

_HAND_WRITTEN = (
    "requirements*.txt",
    "requirements*.in",
    "requirements/*.txt",
    "pyproject.toml",
    "environment*.y*ml",
    "pixi.toml",
    "Pipfile",
)
_BUILD_FILES = ("Dockerfile*", "Containerfile*", "*.Dockerfile", "docker/Dockerfile*")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock*.toml", "pixi.lock")
_MAX_BYTES = 16 << 20


class Location(NamedTuple):
    path: str
    line: int
    length: int


class Locator:
    def __init__(self, report: Report) -> None:
        self._report = report

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        paths = [Path(path) for pattern in _HAND_WRITTEN + _BUILD_FILES + _LOCKS for path in sorted(glob(pattern))]
        files = {}
        for path in paths:
            try:
                if path.is_file() and not path.is_symlink() and path.stat().st_size <= _MAX_BYTES:
                    files[path.as_posix()] = path.read_text("utf-8-sig", "replace").split("\n")
            except OSError:
                continue
        return files

    def find(self, finding: Finding) -> Location | None:
        for name in finding.distributions:
            project = "[-_.]+".join(map(re.escape, name.split("-")))
            named = re.compile(rf"""(?:^|[\s"'/]){project}(?![\w.]|-[a-z])""", re.IGNORECASE)
            locked = re.compile(rf'name = "{project}"|\s*- \w+: .*/{project}-\d', re.IGNORECASE)
            for path, lines in self._files.items() if name != "python" else ():
                for number, line in enumerate(lines, 1):
                    if locked.match(line) if path.endswith(".lock") else _names(named, line):
                        return Location(path, number, len(line))
        if finding.environment is not None and self._report.environments[finding.environment].image:
            return self._final_stage()
        return None

    def fallback(self) -> Location:
        """For formats that show nothing without a location."""
        path = next(iter(self._files), "pyproject.toml")
        return Location(path, 1, len(self._files.get(path, [""])[0]))

    def _final_stage(self) -> Location | None:
        for path, lines in self._files.items():
            if stages := [n for n, line in enumerate(lines, 1) if line.upper().startswith("FROM ") and "file" in path]:
                return Location(path, stages[-1], len(lines[stages[-1] - 1]))
        return None


def _names(pattern: re.Pattern[str], line: str) -> bool:
    text = line.partition("#")[0]
    return not re.match(r"\s*(description|keywords|ignore|FROM)\b", text) and pattern.search(text) is not None
