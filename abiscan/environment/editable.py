"""The import hooks that editable installs write, read as data: which name leads to which file."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from abiscan.roots.base import Root

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_SETUPTOOLS = re.compile(r"^MAPPING\b[^=\n]*= *(\{.*\})", re.MULTILINE)
_EDITABLES = re.compile(r"^F\.map_module\((.*)\)$", re.MULTILINE)
_SCIKIT_BUILD = re.compile(r"^ *install\((\{.*)\)$", re.MULTILINE)
_SCIKIT_BUILD_IN_PLACE = re.compile(r"^ *install_inplace\((\[.*)\)$", re.MULTILINE)
_MESON = re.compile(rf"\}},\s*({_STRING}),\s*\[")  # the build folder, between the module names and the command
_MAX_LITERAL = 4 << 20


class Redirect(NamedTuple):
    """Where a hook that comes before sys.path sends a name."""

    origin: str | None  # None for a namespace package
    locations: tuple[str, ...] = ()  # a package's folders
    searched: bool = True  # whether import also finds the files there that the hook does not list


class Hook(NamedTuple):
    mappings: dict[str, str]  # used when sys.path has nothing: a package's folder, or a module's path without suffix
    redirects: dict[str, Redirect]


class UnreadableHook(Exception):
    pass


def read_hook(root: Root, site: str, module: str) -> Hook | None:
    """Read the module that a start-up line imports; None if it is no editable install's hook."""
    text = root.text(f"{site}/{module}.py")
    try:
        if mapping := _SETUPTOOLS.search(text):
            return Hook({str(name): str(path) for name, path in _literals(mapping[1])[0].items()}, {})
        if calls := _EDITABLES.findall(text):
            return Hook({str(name): _import_path(file) for name, file in map(_literals, calls)}, {})
        if call := _SCIKIT_BUILD.search(text):
            return Hook({}, _scikit_build(site, _literals(call[1])))
        if call := _SCIKIT_BUILD_IN_PLACE.search(text):
            return Hook(_found_in(root, *_literals(call[1])[:2]), {})
        if "MesonpyMetaFinder" in text and (folders := _MESON.findall(text)):
            return Hook({}, _meson(root, _literals(folders[-1])[0]))
    except (ValueError, TypeError, LookupError, AttributeError, SyntaxError, RecursionError, MemoryError):
        raise UnreadableHook from None
    if "editable" in module and "meta_path" in text:
        raise UnreadableHook
    return None


def _literals(arguments: str) -> Any:
    """Parse the arguments of a call, which must all be constants."""
    from ast import literal_eval

    if len(arguments) > _MAX_LITERAL:
        raise ValueError
    return literal_eval(f"[{arguments}]")


def _import_path(file: str) -> str:
    folder, name = posixpath.split(file)
    stem = name.partition(".")[0]
    return folder if stem == "__init__" else f"{folder}/{stem}"


def _found_in(root: Root, packages: list[str], folders: list[str]) -> dict[str, str]:
    places = ((name, f"{folder}/{name}") for name in packages for folder in reversed(folders))
    return {name: place for name, place in places if root.is_dir(place)}


def _scikit_build(site: str, arguments: list[Any]) -> dict[str, Redirect]:
    """Join scikit-build-core's source files, which stay in the project, with its built ones, which are installed."""
    sources, built = arguments[:2]
    files = {str(name): posixpath.join(site, file) for name, file in (sources | built).items()}
    folders: dict[str, list[str]] = {}
    for name, file in files.items():
        package = name if posixpath.basename(file).startswith("__init__.") else name.rpartition(".")[0]
        if package:
            folders.setdefault(package, []).append(posixpath.dirname(file))
    if isinstance(arguments[2], dict):  # later releases list the folders too
        for package, listed in arguments[2].items():
            folders.setdefault(str(package), []).extend(posixpath.join(site, folder) for folder in listed)
    return {name: Redirect(files.get(name), tuple(dict.fromkeys(folders.get(name, ())))) for name in [*files, *folders]}


def _meson(root: Root, build: str) -> dict[str, Redirect]:
    """Follow Meson's install plan, which maps each source and built file to its place in a package."""
    redirects: dict[str, Redirect] = {}
    for source, parts in _planned(root, build):
        stem, _, suffix = parts[-1].partition(".")
        if root.is_dir(source):
            name, init = ".".join(parts), f"{source}/__init__.py"
            if name not in redirects or root.is_file(init):
                redirects[name] = Redirect(init if root.is_file(init) else None, (source,))
        elif not root.is_file(source) or suffix.rpartition(".")[2] not in ("py", "so"):
            continue  # data, or a file that the next import builds
        elif stem == "__init__":
            redirects[".".join(parts[:-1])] = Redirect(source, (posixpath.dirname(source),), searched=False)
        elif (name := ".".join([*parts[:-1], stem])) not in redirects or suffix != "py":
            redirects[name] = Redirect(source)
    return redirects


def _planned(root: Root, build: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each file or folder that goes to site-packages, with the parts of its path there."""
    import json

    for group in json.loads(root.text(f"{build}/meson-info/intro-install_plan.json")).values():
        for source, target in group.items():
            scheme, *parts = posixpath.normpath(target["destination"]).split("/")
            if parts and scheme in ("{py_platlib}", "{py_purelib}") and all(map(str.isidentifier, parts[:-1])):
                yield posixpath.normpath(source), parts
