"""Install commands for the scanned environment, in the installer that it was made with."""

import json
import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from abiscan.data.packages import NOT_THE_INDEX_PROJECT
from abiscan.diagnosis.shell import Shell, join
from abiscan.environment.distribution import Distribution
from abiscan.model import Fix
from abiscan.python.runtime import Runtime
from abiscan.sources.local import on_path
from abiscan.wording import listed

_PLAIN = re.compile(r"[A-Za-z0-9][-\w.!+]*", re.ASCII)
_UV_OPTIONS = {"--force-reinstall": "--reinstall", "--no-cache-dir": "--no-cache"}


class Installer:
    def __init__(self, runtime: Runtime, shell: Shell) -> None:
        self._installation, self._catalogue, self._shell = runtime.installation, runtime.installation.catalogue, shell
        self._python = shell.path(runtime.installation.interpreter.path)

    def pip(self, like: Distribution | None, *arguments: str, verb: str = "install") -> str:
        """The bare command, as the tool that installed `like` spells it."""
        catalogue, sites = self._catalogue, self._installation.path.sites
        tool = like.installer if like else ""
        has_pip = "pip" in catalogue.by_name
        if (
            like
            and like.info.endswith(".dist-info")
            and like.site not in sites + self._installation.stranded
            and verb == "install"
        ):
            arguments = ("--target", self._shell.path(like.site), *["--upgrade"] * (tool != "uv"), *arguments)
        system = self._installation.system
        lacks_uv = system.is_container and not any(on_path(system, "uv"))  # a build often only mounts it
        if (tool == "uv" and not (lacks_uv and has_pip)) or (
            not has_pip and any(d.installer == "uv" for d in catalogue.all)
        ):
            return join(
                "uv", "pip", verb, "--python", self._python, *(_UV_OPTIONS.get(word, word) for word in arguments)
            )
        start = (self._python, "-m", "pip") if has_pip else ("pip", "--python", self._python)
        return join(*start, verb, *["-y"] * (verb == "uninstall"), *arguments)

    def conda(self, *arguments: str, verb: str = "install") -> str:
        prefix = self._catalogue.conda.prefix if self._catalogue.conda else self._installation.interpreter.prefix
        return join("conda", verb, *["-y"] * self._shell.dockerfile, "-p", self._shell.path(prefix), *arguments)

    def conda_fix(self, summary: str, *specs: str, force: bool = False) -> Fix:
        safe = all(spec[:1].isalnum() or spec[:1] == "_" for spec in specs)
        return Fix(summary, self._shell.run(self.conda(*["--force-reinstall"] * force, *specs)) if safe else None)

    def install(self, summary: str, like: Distribution | None, specs: Sequence[str], upgrade: bool = False) -> Fix:
        """Requirements from an index, by the installer of the distribution that they replace or serve."""
        if like and (package := self._catalogue.conda_package(like)):
            renamed = [re.sub(rf"^{re.escape(like.name)}(?![-\w])", lambda _: package.name, spec) for spec in specs]
            if upgrade:
                return Fix(summary, self._shell.run(self.conda(*renamed, verb="update")))
            return self.conda_fix(summary, *renamed)
        if like and "+" in like.version:
            summary += f", from the index that gave you its +{like.version.partition('+')[2]} build"
        flags = ["--upgrade"] * upgrade
        command = self.pip(like, *flags, *specs)
        if upgrade and command.startswith("uv "):  # its --upgrade would move every dependency as well
            command = self.pip(like, *(f"--upgrade-package={spec}" for spec in specs if _PLAIN.fullmatch(spec)), *specs)
        return Fix(summary, self._shell.run(command))

    def is_conda(self, distribution: Distribution) -> bool:
        return self._catalogue.conda_package(distribution) is not None

    def from_index(self, distribution: Distribution) -> bool:
        """Whether installing it by name would bring the same project."""
        if distribution.name in NOT_THE_INDEX_PROJECT or not _PLAIN.fullmatch(
            f"{distribution.name}-{distribution.version}"
        ):
            return False
        if self._catalogue.conda_package(distribution):
            return True
        if (
            distribution.direct_url
            or not distribution.info.endswith(".dist-info")
            or distribution.installer in ("debian", "rpm")
        ):
            return False
        if not any(platform.startswith("linux_") for _, _, platform in distribution.tags):
            return True
        # It was built here. Installers that would have recorded any other source also write REQUESTED.
        return distribution.installer == "uv" or self._installation.root.is_file(f"{distribution.info}/REQUESTED")

    def reinstall(
        self, distributions: Sequence[Distribution], fresh: bool = False, remove: Sequence[Distribution] = ()
    ) -> list[Fix]:
        """The same releases again. `fresh` bypasses the installer's cache."""
        commands, words = [], []
        batches: dict[tuple[str, str], tuple[Distribution, list[str]]] = {}
        for other in remove:
            commands.append(self.pip(other, other.name, verb="uninstall"))
        conda = [package for package in map(self._catalogue.conda_package, distributions) if package]
        for distribution in distributions:
            if self._catalogue.conda_package(distribution):
                continue
            source = (
                f"{distribution.name}=={distribution.version}"
                if self.from_index(distribution)
                else _source(distribution)
            )
            if source:
                batches.setdefault((distribution.site, distribution.installer), (distribution, []))[1].append(source)
            else:
                words.append(distribution)
        for like, sources in batches.values():
            commands.append(self.pip(like, "--force-reinstall", "--no-deps", *["--no-cache-dir"] * fresh, *sources))
        if conda and all(_PLAIN.fullmatch(f"{package.name}-{package.version}") for package in conda):
            commands.append(
                self.conda("--force-reinstall", *(f"{package.name}={package.version}" for package in conda))
            )
        names = listed(each.name for each in distributions if each not in words)
        summary = f"remove {listed(each.name for each in remove)} and " * bool(remove) + f"reinstall {names}"
        fixes = [Fix(summary, self._shell.run(*commands))] if names and commands else []
        if words:
            fixes.append(Fix(f"install {listed(each.name for each in words)} again on this system, from where it came"))
        return fixes

    def rebuild(self, distribution: Distribution, against: str) -> Fix:
        summary, flags = (
            f"rebuild {distribution.name} from its source against {against}",
            ["--no-build-isolation", "--no-cache-dir"],
        )
        if self._catalogue.conda_package(distribution):
            return Fix(summary)
        if self.from_index(distribution):
            source = [f"--no-binary={distribution.name}", f"{distribution.name}=={distribution.version}"]
        elif origin := _source(distribution):
            source = [origin] if not origin.endswith(".whl") else []
        else:
            source = []
        if not source:
            return Fix(f"{summary}, with {' '.join(flags)}")
        return Fix(summary, self._shell.run(self.pip(distribution, "--force-reinstall", "--no-deps", *flags, *source)))


def _source(distribution: Distribution) -> str | None:
    """The folder or repository that it was installed from, without any password."""
    try:
        record = json.loads(distribution.direct_url)
        url = urlsplit(record["url"])
        if url.scheme == "file":
            path = unquote(url.path)
            if "dir_info" not in record or not path.startswith("/"):
                return None
            return f"--editable={path}" if record["dir_info"].get("editable") else path
        vcs = record["vcs_info"]
        host = url.netloc if url.netloc.startswith("git@") else url.netloc.rpartition("@")[2]
        inner = f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
        return f"git+{url.scheme}://{host}{url.path}@{vcs['commit_id']}{inner}" if vcs["vcs"] == "git" else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
