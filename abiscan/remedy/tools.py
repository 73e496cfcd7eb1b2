"""The installers that an environment has, and how each spells a command."""

from dataclasses import dataclass

from abiscan.environment.installation import Installation
from abiscan.remedy.package import Package
from abiscan.remedy.shell import join
from abiscan.sources.interpreters import on_path

_MARKERS = {"apt": "/etc/debian_version", "apk": "/etc/alpine-release", "dnf": "/etc/dnf", "yum": "/etc/yum.conf"}
_UV_OPTIONS = {"--force-reinstall": "--reinstall", "--no-cache-dir": "--no-cache"}


@dataclass(frozen=True)
class Tools:
    """The defaults are for a log, whose environment is not here: the usual commands, for the active one."""

    python: str = ""
    conda_prefix: str = ""
    system_manager: str | None = "apt"
    has_pip: bool = False
    uv_was_used: bool = False
    lacks_uv: bool = False  # an image's build often only mounts it
    dockerfile: bool = False
    cwd: str = "/"

    @classmethod
    def of(cls, installation: Installation) -> "Tools":
        system, catalogue = installation.system, installation.catalogue
        return cls(
            python=installation.interpreter.path,
            conda_prefix=catalogue.conda.prefix if catalogue.conda else installation.interpreter.prefix,
            system_manager=next((name for name, marker in _MARKERS.items() if system.root.kind(marker)), None),
            has_pip="pip" in catalogue.by_name,
            uv_was_used=any(each.installer == "uv" for each in catalogue.all),
            lacks_uv=system.is_container and not any(on_path(system, "uv")),
            dockerfile=system.is_container,
            cwd="/" if system.image else system.cwd,
        )

    def uses_uv(self, like: Package | None) -> bool:
        """Whether uv is the installer for a package, and for what replaces or serves it."""
        if not self.has_pip:
            return self.uv_was_used
        return like is not None and like.installer == "uv" and not self.lacks_uv

    def install(self, like: Package | None, *arguments: str) -> str:
        """Spell `pip install` for the tool and the folder that `like` was installed with."""
        if like is None or not like.target:
            return self._pip(like, "install", *arguments)
        overwrite = () if self.uses_uv(like) or "--upgrade" in arguments else ("--upgrade",)
        return self._pip(like, "install", "--target", self._short(like.target), *overwrite, *arguments)

    def uninstall(self, package: Package) -> str:
        if package.conda:
            return self.conda("remove", package.conda.name)
        if self.uses_uv(package):
            return self._pip(package, "uninstall", package.name)
        return self._pip(package, "uninstall", "-y", package.name)

    def conda(self, verb: str, *arguments: str) -> str:
        yes = ("-y",) if self.dockerfile else ()
        prefix = ("-p", self._short(self.conda_prefix)) if self.conda_prefix else ()
        return join("conda", verb, *yes, *prefix, *arguments)

    def _pip(self, like: Package | None, verb: str, *arguments: str) -> str:
        python = self._short(self.python)
        if not python:
            return join("pip", verb, *arguments)
        if self.uses_uv(like):
            return join("uv", "pip", verb, "--python", python, *(_UV_OPTIONS.get(word, word) for word in arguments))
        if self.has_pip:
            return join(python, "-m", "pip", verb, *arguments)
        return join("pip", "--python", python, verb, *arguments)

    def _short(self, path: str) -> str:
        """Shorten a path from the working directory, unless it would then be taken for a program or an option."""
        relative = path.removeprefix(f"{self.cwd}/")
        return relative if "/" in relative and not relative.startswith("-") else path
