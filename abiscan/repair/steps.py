"""A plan as the commands of the environment's own tool. What is shown is what `--apply` runs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.requirements import Requirement

from abiscan.remedy.package import Package, project_of
from abiscan.remedy.project import Conda, Tool
from abiscan.remedy.shell import join
from abiscan.repair.plan import Move, Plan, Unchecked
from abiscan.repair.target import Target
from abiscan.sources.declarations import Declared, Role
from abiscan.sources.index.settings import Index
from abiscan.sources.managers import read_toml


@dataclass(frozen=True)
class Step:
    words: tuple[str, ...]
    folder: str = ""  # where it has to run, if that matters
    avoids_main_index: bool = False  # or pip could take a stranger's release with the same number from there
    index: Index | None = field(default=None, repr=False)  # that its packages are tied to

    def __str__(self) -> str:
        return join(*self.words)

    @property
    def is_uv_pip(self) -> bool:
        return self.words[:2] == ("uv", "pip")


class _Source(NamedTuple):
    """Where a wheel comes from. One command serves all with the same source."""

    tied: Index | None
    added_url: str | None
    is_extra: bool
    fresh: bool


def steps_of(plan: Plan, target: Target) -> list[Step]:
    """Spell a plan."""
    speller = Speller(target, plan)
    steps = speller.checked(plan.moves) if plan.moves else []
    for change in plan.unchecked:
        steps += speller.unchecked(change)
    return list(dict.fromkeys(steps))


def outdated_pins(moves: Iterable[Move], target: Target) -> Iterator[tuple[Declared, Move]]:
    """Yield each requirement of the project that excludes a new release, with the move."""
    for move in moves:
        for pin in target.project.declared(move.name):
            applies = not pin.marker or pin.allows(move.old or "")
            if move.new and not move.is_reinstall and applies and not pin.allows(move.new):
                yield pin, move


class Speller:
    def __init__(self, target: Target, plan: Plan) -> None:
        self._target, self._project, self._plan = target, target.project, plan
        self._python = self._short(target.installation.interpreter.path)

    def checked(self, moves: Sequence[Move]) -> list[Step]:
        """Spell moves between wheels."""
        if not self._project.is_locked or self._target.folder or self._target.is_image:
            return self.exact(moves)
        gone = [move for move in moves if move.new is None]
        moved = [move for move in moves if move.new and not move.is_reinstall]
        again = [move for move in moves if move.is_reinstall]
        steps = [step for move in gone for step in self._undeclare(move.name)]
        steps += self._declare(moved)
        if self._project.tool is Tool.UV:
            # A sync passes over what was installed beside the project.
            lock = read_toml(self._project.root, self._project.lock or "")
            locked = {each.get("name") for each in lock.get("package", ())}
            beside = [move for move in (*moved, *again) if move.name not in locked and not move.requirement]
            synced = [move for move in (*moved, *again) if move not in beside or move.old is None]
            steps += [self._uv_sync(synced)] if synced else []
            return steps + self.exact([move for move in beside if move.old])
        if self._project.tool is Tool.PIXI and again:
            return [*steps, self._pixi_reinstall(move.name for move in again)]
        return steps + self.exact(again)

    def exact(self, moves: Sequence[Move]) -> list[Step]:
        """Install the very releases that were checked, and nothing else."""
        steps = self._uninstall([move.name for move in moves if move.new is None])
        batches: dict[_Source, list[Move]] = {}
        for move in moves:
            if move.new:
                batches.setdefault(self._source(move), []).append(move)
        for source, batch in batches.items():
            options = ["--only-binary", ":all:", *(["--index-url", source.added_url] if source.added_url else [])]
            releases = [f"{move.name}=={move.new}" for move in batch]
            step = self._install(options, releases, any(move.is_reinstall for move in batch), source.fresh)
            steps.append(replace(step, avoids_main_index=source.is_extra, index=source.tied))
        return steps

    def _source(self, move: Move) -> _Source:
        tied = self._target.indexes.index_of(move.name)
        added_url = None if tied else self._plan.added_indexes.get(move.name)
        return _Source(tied, added_url, is_extra=move.name in self._plan.on_extra_indexes, fresh=move.fresh)

    def unchecked(self, change: Unchecked) -> list[Step]:
        """Spell a change of conda's, or a reinstall from source."""
        steps = self._uninstall([each.name for each in change.remove if not each.conda])
        for package in change.reinstall:
            if not package.conda:
                step = self._install([], [_same_release(package)], again=True, fresh=True)
                steps.append(replace(step, index=self._target.indexes.index_of(package.name)))
        removed = [each.conda.name for each in change.remove if each.conda]
        again = [each.conda for each in change.reinstall if each.conda]
        if self._project.tool is Tool.PIXI:
            return steps + self._pixi(change, removed, again)
        for verb, options, specs in (
            ("remove", (), removed),
            ("install", (), change.conda_install),
            ("update", (), change.conda_update),
            ("install", ("--force-reinstall",), [f"{each.name}={each.version}" for each in again]),
        ):
            if specs:
                steps.append(self.conda(verb, options, specs))
        return steps

    def conda(self, verb: str, options: Sequence[str], specs: Sequence[str]) -> Step:
        """Spell a command of conda, mamba or micromamba, with the channels that the packages came from."""
        conda = self._project.conda
        assert isinstance(conda, Conda)
        plain = [spec.rpartition("::")[2] for spec in specs]  # a channel's URL may hold a token
        channels = dict.fromkeys(conda.channel(project_of(spec)) for spec in plain if verb != "remove")
        named = [word for channel in channels if channel for word in ("-c", channel)]
        return Step((conda.program, verb, "-y", "-p", self._short(conda.prefix), *named, *options, *plain))

    def _install(self, options: Sequence[str], releases: Sequence[str], again: bool, fresh: bool) -> Step:
        with_pip = self._target.installs_with_pip
        flags = ["--no-deps", *options]
        if again:
            flags.append("--force-reinstall" if with_pip else "--reinstall")
        if fresh:
            flags.append("--no-cache-dir" if with_pip else "--no-cache")
        if self._plan.passes_extra_indexes and not with_pip:
            flags.append("--index-strategy=unsafe-first-match")
        return self._pip("install", *flags, *releases)

    def _uninstall(self, names: Sequence[str]) -> list[Step]:
        unasked = ["-y"] if self._target.installs_with_pip else []
        return [self._pip("uninstall", *unasked, *names)] if names else []

    def _pip(self, verb: str, *arguments: str) -> Step:
        if self._target.is_externally_managed:
            arguments = ("--break-system-packages", *arguments)
        if self._target.installs_with_pip:
            return Step((self._python, "-m", "pip", verb, *arguments))
        folder = ("--target", self._short(self._target.folder)) if self._target.folder else ()
        return Step(("uv", "pip", verb, "--python", self._python, *folder, *arguments), self._settings_folder)

    @property
    def _settings_folder(self) -> str:
        return "" if self._target.is_image else self._project.folder or ""

    def _in_project(self, *words: str, folder: str = "") -> Step:
        return Step(words, folder or self._project.folder or "")

    def _declare(self, moves: Sequence[Move]) -> list[Step]:
        """Write into the project what has to hold from now on, each where the project already names the package."""
        outdated = dict(outdated_pins(moves, self._target))
        commands: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        for move in moves:
            pins = [pin for pin in self._project.declared(move.name) if pin.role is Role.DEPENDENCY]
            places: Sequence[Declared | None]
            if move.requirement:
                places = [pin for pin in pins if pin in outdated or pin.allows(str(move.new))] or [None]
            else:
                places = [pin for pin in pins if pin in outdated]
            for pin in places:
                folder = os.path.dirname(pin.file) if pin else ""
                commands.setdefault((folder, self._add_command(move.name, pin)), []).append(
                    self._requirement(move, pin)
                )
        return [self._in_project(*words, *added, folder=folder) for (folder, words), added in commands.items()]

    def _requirement(self, move: Move, pin: Declared | None) -> str:
        specifier = f"=={move.new}"
        # Only uv can be told the exact release apart from what the project declares.
        if self._project.tool is Tool.UV and move.requirement and (pin is None or pin.allows(str(move.new))):
            wanted = Requirement(move.requirement).specifier
            if not any(each.operator == "==" for each in wanted):
                specifier = (
                    pin.specifier if pin and "==" in pin.specifier else str(wanted & (pin.specifier if pin else ""))
                )
        extras = f"[{','.join(pin.extras)}]" if pin and pin.extras else ""
        marker = f"; {pin.marker}" if pin and pin.marker else ""
        return f"{move.name}{extras}{specifier}{marker}"

    def _add_command(self, name: str, pin: Declared | None) -> tuple[str, ...]:
        place, index = self._place(pin), self._target.indexes.index_of(name)
        match self._project.tool:
            case Tool.UV:
                return "uv", "add", "--frozen", *place
            case Tool.POETRY if index:
                return "poetry", "add", *place, "--source", index.name
            case Tool.PIPENV:
                return "pipenv", "install", *place, *(("--index", index.name) if index else ())
            case Tool.PIXI:
                return "pixi", "add", "--pypi", *place
        return self._project.tool.value, "add", *place

    def _place(self, pin: Declared | None) -> tuple[str, ...]:
        """Spell the options for the group or extra in which a requirement stands."""
        if pin is None or not (pin.group or pin.optional):
            return ()
        match self._project.tool:
            case Tool.PIPENV:
                return ("--dev",)
            case Tool.PIXI:
                return "--feature", pin.group or pin.optional
            case Tool.PDM:
                return ("--dev", "--group", pin.group) if pin.group else ("--group", pin.optional)
        return ("--group", pin.group) if pin.group else ("--optional", pin.optional)

    def _undeclare(self, name: str) -> list[Step]:
        pins = [pin for pin in self._project.declared(name) if pin.role is Role.DEPENDENCY]
        match self._project.tool:
            case Tool.UV:  # its own sync would also remove all that the lock lacks
                words = [("uv", "remove", "--no-sync", *self._place(pin)) for pin in pins]
            case Tool.POETRY:
                words = [("poetry", "remove") for _ in pins]
            case Tool.PIPENV:
                words = [("pipenv", "uninstall", *self._place(pin)) for pin in pins]
            case Tool.PIXI:
                words = [("pixi", "remove", "--pypi", *self._place(pin)) for pin in pins]
            case _:
                words = [("pdm", "remove", *self._place(pin)) for pin in pins]
        steps = [
            self._in_project(*each, name, folder=os.path.dirname(pin.file))
            for each, pin in zip(words, pins, strict=True)
        ]
        if self._project.tool is Tool.UV or not pins:
            steps += self._uninstall([name])
        return steps

    def _uv_sync(self, moves: Sequence[Move]) -> Step:
        options: list[str] = []
        for move in moves:
            if move.is_reinstall:
                options.append(f"--reinstall-package={move.name}")
            else:
                options.append(f"--upgrade-package={move.name}=={move.new}")
            if move.fresh:
                options.append("--no-cache")
        # A plain sync installs no extra and only the default groups.
        for pin in self._project.requirements:
            if (pin.group or pin.optional) and self._brings(pin, moves):
                options.append(f"--group={pin.group}" if pin.group else f"--extra={pin.optional}")
        return self._in_project("uv", "sync", "--inexact", *dict.fromkeys(options))

    def _brings(self, pin: Declared, moves: Sequence[Move]) -> bool:
        """Say whether a requirement of a group or extra is how a package that moves came to be installed."""
        catalogue = self._target.installation.catalogue
        declared = catalogue.by_name.get(pin.name)
        group = [
            each for each in self._project.requirements if (each.group, each.optional) == (pin.group, pin.optional)
        ]
        if declared is None or not all(each.name in catalogue.by_name or each.marker for each in group):
            return False
        names = {pin.name, *(each.name for each in catalogue.dependencies(declared))}
        return any(move.name in names for move in moves)

    def _pixi(self, change: Unchecked, removed: Sequence[str], again: Sequence[Package]) -> list[Step]:
        steps = [
            self._in_project("pixi", verb, *(spec.rpartition("::")[2] for spec in specs))
            for verb, specs in (("remove", removed), ("add", change.conda_install), ("update", change.conda_update))
            if specs
        ]
        return [*steps, self._pixi_reinstall(each.name for each in again)] if again else steps

    def _pixi_reinstall(self, names: Iterable[str]) -> Step:
        return self._in_project("pixi", "reinstall", "--environment", self._project.environment, *names)

    def _short(self, path: str) -> str:
        """Shorten a path from the folder in which the commands run."""
        relative = path if self._target.is_image else path.removeprefix(f"{self._target.working_folder}/")
        return relative if "/" in relative and not relative.startswith("-") else path


def _same_release(package: Package) -> str:
    return package.source or f"{package.name}=={package.version}"
