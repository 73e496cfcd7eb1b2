"""Actions as a report gives them: a summary, and a command for pip, uv, conda, the system or a Dockerfile."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from abiscan.data.suppliers import supplier
from abiscan.model import Fix
from abiscan.remedy.actions import (
    Action,
    AddSystemPackage,
    Install,
    InstallFromConda,
    Manual,
    Rebuild,
    Reinstall,
    Remove,
    SetVariable,
    Upgrade,
)
from abiscan.remedy.package import PLAIN, Package, project_of
from abiscan.remedy.shell import join, quote, quote_for_dockerfile
from abiscan.remedy.tools import Tools
from abiscan.wording import basename, listed

# A conda spec without a channel, which may be a URL with a token in it.
_CONDA_SPEC = re.compile(r"\w[-\w.]*(?:[ =<>!~][-\w.*+,|=<>!~ ]*)?", re.ASCII)
_FROM_SOURCE = ("--no-build-isolation", "--no-cache-dir")


class _Manager(NamedTuple):
    install: str
    reinstall: str
    unattended: str  # the options for a Dockerfile
    search: str = ""  # finds the package that holds a file
    refresh: str = ""  # has to come first in a Dockerfile


_MANAGERS = {
    "apt": _Manager(
        "apt-get install",
        "apt-get install --reinstall",
        "-y --no-install-recommends",
        search="apt-file search",
        refresh="apt-get update",
    ),
    "apk": _Manager("apk add", "apk fix", "--no-cache"),
    "dnf": _Manager("dnf install", "dnf reinstall", "-y", search="dnf provides"),
    "yum": _Manager("yum install", "yum reinstall", "-y", search="yum provides"),
}


class _Step(NamedTuple):
    summary: str
    commands: Sequence[str] = ()


def render(actions: Iterable[Action], tools: Tools) -> tuple[Fix, ...]:
    """Word some alternatives. One gives two fixes where a command covers only a part of it."""
    fixes = []
    for action in actions:
        if isinstance(action, SetVariable):
            fixes.append(Fix(_describe_change(action), _assignment(action, tools)))
            continue
        for summary, commands in _steps(action, tools):
            line = " && ".join(commands)
            fixes.append(Fix(summary, f"RUN {line}" if line and tools.dockerfile else line or None))
    return tuple(dict.fromkeys(fixes))


def _steps(action: Action, tools: Tools) -> list[_Step]:
    match action:
        case Install():
            return [_install(action, tools)]
        case InstallFromConda():
            return [_install_from_conda(action, tools)]
        case Upgrade():
            return [_upgrade(action, tools)]
        case Reinstall():
            return _reinstall(action, tools)
        case Remove():
            return _remove(action, tools)
        case Rebuild():
            return [_rebuild(action, tools)]
        case AddSystemPackage():
            return _add_system_package(action, tools)
        case SetVariable():
            return [_Step(_describe_change(action))]
        case Manual():
            return [_manual(action, tools)]


def _names(packages: Iterable[Package]) -> str:
    return listed(package.name for package in packages)


def _same_index(like: Package | None) -> str:
    if like is None or like.conda or "+" not in like.version:
        return ""
    return f", from the index that gave you its +{like.version.partition('+')[2]} build"


def _conda(tools: Tools, verb: str, specs: Sequence[str], *options: str) -> list[str]:
    if all(map(_CONDA_SPEC.fullmatch, specs)):
        return [tools.conda(verb, *options, *specs)]
    return []


def _install(action: Install, tools: Tools) -> _Step:
    old, user, requirements = action.replaces, action.user, action.requirements
    if old and user:
        summary = f"install the {old.name} that {user.name} was built for"
    elif user:
        summary = f"install {listed(map(project_of, requirements), 2)}, which {user.name} needs"
    else:
        summary = f"install {listed(map(project_of, requirements), 2)}"
    if action.tied:
        summary += f", and matching releases of {_names(action.tied)}"
    if action.off_the_path:
        summary += ", and put the lib folders on LD_LIBRARY_PATH"
    like = old or user
    if like and like.conda:
        name = like.conda.name
        specs = [name + each[len(like.name) :] if project_of(each) == like.name else each for each in requirements]
        return _Step(summary, _conda(tools, "install", specs))
    return _Step(summary + _same_index(like), [tools.install(like, *requirements)])


def _install_from_conda(action: InstallFromConda, tools: Tools) -> _Step:
    names = listed(map(project_of, action.specs))
    summary = f"install the {names} that {action.user} was built for" if action.user else f"install {names} from conda"
    return _Step(summary, _conda(tools, "install", action.specs))


def _upgrade(action: Upgrade, tools: Tools) -> _Step:
    like, keep, names = action.packages[0], action.keep, [package.name for package in action.packages]
    if keep:
        summary = f"move {listed(names)} to a release for {keep}"
    elif action.suits:
        summary = f"upgrade {listed(names)} to a release for {action.suits}"
    else:
        summary = f"upgrade {listed(names)}, in case a later release mends this"
    if not all(package.from_index for package in action.packages):
        return _Step(summary)
    if like.conda:
        return _Step(summary, _conda(tools, "update", [(each.conda or each).name for each in action.packages]))
    held = [f"{keep.name}=={keep.version}"] if keep and keep.from_index else []
    # uv's --upgrade would move every dependency as well.
    options = [f"--upgrade-package={name}" for name in names] if tools.uses_uv(like) else ["--upgrade"]
    return _Step(summary + _same_index(like), [tools.install(like, *options, *names, *held)])


def _reinstall(action: Reinstall, tools: Tools) -> list[_Step]:
    batches: dict[tuple[str, str], list[Package]] = {}
    conda, by_hand = [], []
    for package in action.packages:
        if package.conda and PLAIN.fullmatch(f"{package.conda.name}-{package.conda.version}"):
            conda.append(f"{package.conda.name}={package.conda.version}")
        elif package.conda is None and (package.from_index or package.source):
            batches.setdefault((package.target, package.installer), []).append(package)
        else:
            by_hand.append(package)
    options = ["--force-reinstall", "--no-deps", *(["--no-cache-dir"] if action.fresh else [])]
    commands = [tools.install(batch[0], *options, *map(_same_release, batch)) for batch in batches.values()]
    if conda:
        commands += _conda(tools, "install", conda, "--force-reinstall")
    steps = []
    if commands:
        steps.append(_Step(f"reinstall {_names(each for each in action.packages if each not in by_hand)}", commands))
    if by_hand and tools.python:
        steps.append(_Step(f"install {_names(by_hand)} again on this system, from where it came"))
    elif by_hand:
        how = "with the Python that runs it (pip's --force-reinstall --no-cache-dir)"
        steps.append(_Step(f"reinstall {_names(by_hand)} on that system, {how}"))
    return steps


def _same_release(package: Package) -> str:
    return f"{package.name}=={package.version}" if package.from_index else package.source


def _remove(action: Remove, tools: Tools) -> list[_Step]:
    summary, commands = f"remove {_names(action.packages)}", list(map(tools.uninstall, action.packages))
    if not all(PLAIN.fullmatch(package.name) for package in action.packages):
        commands = []
    if action.then is None:
        return [_Step(summary, commands)]
    first, *rest = _steps(action.then, tools)
    # Half of it would leave the environment worse off.
    both = [*commands, *first.commands] if commands and first.commands else []
    return [_Step(f"{summary} and {first.summary}", both), *rest]


def _rebuild(action: Rebuild, tools: Tools) -> _Step:
    package, against = action.package, action.against
    if isinstance(against, Package):
        against = f"the installed {against.name}"
    summary = f"rebuild {package.name} from its source against {against}"
    if package.conda:
        return _Step(summary)
    if not package.can_be_rebuilt:
        return _Step(f"{summary}, with {' '.join(_FROM_SOURCE)}")
    no_wheel = [f"--no-binary={package.name}"] if package.from_index else []
    arguments = ["--force-reinstall", "--no-deps", *_FROM_SOURCE, *no_wheel, _same_release(package)]
    return _Step(summary, [tools.install(package, *arguments)])


def _add_system_package(action: AddSystemPackage, tools: Tools) -> list[_Step]:
    manager = _MANAGERS.get(tools.system_manager or "")
    packages = {soname: _system_package(soname, tools) for soname in action.sonames}
    steps = []
    if manager and (names := join(*dict.fromkeys(filter(None, packages.values())))):
        verb = manager.reinstall if action.reinstall else manager.install
        commands = [f"sudo {verb} {names}"]
        if tools.dockerfile:
            commands = [*filter(None, [manager.refresh]), f"{verb} {manager.unattended} {names}"]
        summary = "install from the system's packages"
        steps.append(_Step(summary if tools.python else f"{summary} (Debian's names)", commands))
    if unknown := [basename(soname) for soname, package in packages.items() if not package]:
        summary = f"install the package that supplies {listed(unknown)}"
        steps.append(_Step(f"{summary} (`{manager.search}` finds it)" if manager and manager.search else summary))
    return steps


def _system_package(soname: str, tools: Tools) -> str:
    known = supplier(soname)
    if known is None:
        return ""
    return {"apt": known.apt, "apk": known.apk, "dnf": known.dnf, "yum": known.dnf}.get(tools.system_manager or "", "")


def _describe_change(action: SetVariable) -> str:
    if action.drop:
        entries = listed(entry or "the empty entry" for entry in action.drop)
        return f"take {entries} out of {action.name}, here and where it is set"
    if not action.add:
        return f"if {action.name} names another copy, run without it"
    if action.name == "LD_PRELOAD":
        return f"load {listed(map(basename, action.add))} at start-up"
    if action.name == "LD_LIBRARY_PATH":
        return "add its folder to the search path"
    return f"set {listed(action.add)} for the whole process"


def _assignment(action: SetVariable, tools: Tools) -> str:
    value = ":".join(action.value)
    if tools.dockerfile:
        return f"ENV {action.name}={quote_for_dockerfile(value)}"
    return f"export {action.name}={quote(value)}" if value else f"unset {action.name}"


def _manual(action: Manual, tools: Tools) -> _Step:
    if not action.command:
        return _Step(action.words)
    sudo = ("sudo",) if action.as_root and not tools.dockerfile else ()
    return _Step(action.words, [join(*sudo, *action.command)])
