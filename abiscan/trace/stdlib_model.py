"""The parts of the standard library that code uses to find a file, answered for the target and never by it."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from abiscan import limits
from abiscan.loader.process import RTLD_GLOBAL, RTLD_LAZY, RTLD_NOLOAD, RTLD_NOW
from abiscan.python.finder import Spec, is_standard
from abiscan.python.runtime import Runtime
from abiscan.trace.operations import as_text
from abiscan.trace.values import UNKNOWN, Instance, Native, Value, is_instance, truth

# Attributes that code probes for to recognise Windows, PyPy or a frozen program.
ABSENT = frozenset({
    "ctypes.WinDLL", "ctypes.windll", "os.add_dll_directory", "sys._MEIPASS", "sys.frozen", "sys.getandroidapilevel",
    "sys.getwindowsversion", "sys.pypy_version_info",
})  # fmt: skip
_TYPES: dict[str, type] = {"str": str, "bytes": bytes, "int": int, "list": list, "tuple": tuple, "dict": dict}


class _VersionInfo(NamedTuple):
    major: int
    minor: int
    micro: int


def plain_object(**attributes: Value) -> Instance:
    return Instance((), False, **attributes)


def context(value: Value, swallows: Callable[[Value], Value] = lambda _: False) -> Instance:
    """Make a context manager."""
    return plain_object(__enter__=Native(lambda: value), __exit__=Native(lambda _, error, __: swallows(error), False))


def spec_object(spec: Spec | None) -> Instance | None:
    return spec and plain_object(
        name=spec.name, origin=spec.origin, submodule_search_locations=list(spec.locations) or None
    )


def _is_instance(value: Value, kind: Value) -> Value:
    kinds = kind if isinstance(kind, tuple) else (kind,)
    if isinstance(value, str | bytes | int | list | tuple | dict | None) and all(
        isinstance(each, Native) and each.run in _TYPES.values() for each in kinds
    ):
        return isinstance(value, tuple(each.run for each in kinds))
    answer = is_instance(value, kind) if isinstance(value, Instance) else None
    return UNKNOWN if answer is None else answer


def _quantifier(stops_on: bool) -> Native:
    def run(items: Value) -> Value:
        answers = [truth(item) for item in items] if isinstance(items, list | tuple) else [None]
        return stops_on if stops_on in answers else UNKNOWN if None in answers else not stops_on

    return Native(run, False)


_ANYWHERE: dict[str, Value] = {
    **{name: Native(kind) for name, kind in _TYPES.items() if name != "bytes"},
    **{
        f"os.path.{name}": Native(getattr(posixpath, name))
        for name in ("join", "dirname", "basename", "split", "splitext", "normpath", "isabs")
    },
    **{
        f"{module}.RTLD_{name}": value
        for module in ("os", "ctypes")
        for name, value in (("GLOBAL", RTLD_GLOBAL), ("LOCAL", 0))
    },
    **dict.fromkeys(("pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath"), Native(PurePosixPath)),
    **dict.fromkeys(("os.fspath", "os.fsdecode"), Native(str)),
    **dict.fromkeys(("os.sep", "os.path.sep"), "/"),
    **dict.fromkeys(("os.pardir", "os.path.pardir"), ".."),
    **dict.fromkeys(("os.pathsep", "os.path.pathsep"), ":"),
    "os.RTLD_LAZY": RTLD_LAZY,
    "os.RTLD_NOW": RTLD_NOW,
    "os.RTLD_NOLOAD": RTLD_NOLOAD,
    "os.RTLD_DEEPBIND": 8,
    "os.RTLD_NODELETE": 0x1000,
    "ctypes.DEFAULT_MODE": 0,
    "os.name": "posix",
    "sys.platform": "linux",
    "sys.implementation.name": "cpython",
    "typing.TYPE_CHECKING": False,
    "typing_extensions.TYPE_CHECKING": False,
    "platform.system": Native(lambda: "Linux"),
    "platform.uname().system": "Linux",
    "os.uname().sysname": "Linux",
    "platform.python_implementation": Native(lambda: "CPython"),
    "len": Native(len),
    "sorted": Native(sorted),
    "min": Native(min),
    "max": Native(max),
    "reversed": Native(lambda items: list(reversed(items))),
    "enumerate": Native(lambda items, start=0: list(enumerate(items, start))),
    "zip": Native(lambda *lists: list(zip(*lists, strict=False))),
    "range": Native(lambda *bounds: list(range(*bounds)) if len(range(*bounds)) <= 100 else UNKNOWN),
    "bool": Native(lambda value: UNKNOWN if truth(value) is None else truth(value), False),
    "repr": Native(repr),
    "any": _quantifier(True),
    "all": _quantifier(False),
    "isinstance": Native(_is_instance, False),
    "typing.cast": Native(lambda _, value: value, False),
    "format": Native(as_text, False),
    "contextlib.suppress": Native(
        lambda *kinds: context(None, lambda error: is_instance(error, kinds) is not False), False
    ),
    **dict.fromkeys(
        ("warnings.catch_warnings", "threading.Lock", "threading.RLock", "contextlib.ExitStack"),
        Native(lambda *_, **__: context(UNKNOWN), False),
    ),
    "importlib.resources.as_file": Native(context),
}


class StandardLibrary:
    """Values by dotted name. Those that a trace can change are the tracer's own."""

    def __init__(self, runtime: Runtime, step: Callable[[int], None], missed: Callable[[str], None]) -> None:
        """`step` is told what reading the disk costs, and `missed` each path that code looks for in vain."""
        installation, linker, finder = runtime.installation, runtime.linker, runtime.finder
        self._step, self._missed = step, missed
        self._system, self._root, self._finder = installation.system, installation.root, finder
        interpreter, layout, site = (
            installation.interpreter,
            linker.layout,
            next(iter(installation.path.sites), UNKNOWN),
        )
        machine, suffix = layout.machine_name.replace("i386", "i686"), finder.extension_suffixes[0]
        paths = {"purelib": site, "platlib": site, "data": interpreter.prefix, "stdlib": interpreter.stdlib}
        on_path = self._on_path
        self._path_methods: dict[str, Callable[..., Value]] = {
            "exists": self._exists,
            "is_file": on_path(self._root.is_file),
            "is_dir": on_path(self._root.is_dir),
            "resolve": lambda path, strict=False: PurePosixPath(self._realpath(path)),
            "absolute": lambda path: PurePosixPath(self._system.absolute(str(path))),
            "glob": lambda path, pattern: self._as_paths(self._glob(f"{path}/{pattern}")),
            "iterdir": lambda path: self._as_paths(self._glob(f"{path}/*")),
        }
        self.values: dict[str, Value] = _ANYWHERE | {
            "sys.version_info": _VersionInfo(*interpreter.version, 99),
            "sys.version": f"{interpreter.version[0]}.{interpreter.version[1]}.99 ",
            "sys.maxsize": (1 << (63 if layout.wide else 31)) - 1,
            "sys.byteorder": "little" if layout.order == "<" else "big",
            "sys.executable": interpreter.path,
            **dict.fromkeys(("sys.prefix", "sys.exec_prefix"), interpreter.prefix),
            **dict.fromkeys(("sys.base_prefix", "sys.base_exec_prefix"), interpreter.base_prefix),
            **dict.fromkeys(("platform.uname().machine", "os.uname().machine"), machine),
            "platform.machine": Native(lambda: machine),
            "platform.architecture": Native(lambda: ("64bit" if layout.wide else "32bit", "ELF")),
            "struct.calcsize": Native({"P": 8 if layout.wide else 4}.__getitem__),
            "importlib.machinery.EXTENSION_SUFFIXES": tuple(finder.extension_suffixes),
            "importlib.machinery.FileFinder": Native(self._file_finder, False),
            "importlib.util.find_spec": Native(self._find_spec),
            "importlib.resources.files": Native(lambda package: PurePosixPath(self._folder_of(package))),
            "pkg_resources.resource_filename": Native(
                lambda package, name: posixpath.join(self._folder_of(package), name)
            ),
            "sysconfig.get_config_var": Native({"EXT_SUFFIX": suffix, "SOABI": suffix[1:-3]}.__getitem__),
            "sysconfig.get_path": Native(paths.__getitem__),
            "sysconfig.get_paths": Native(lambda: {**paths, UNKNOWN: UNKNOWN}),
            "site.getsitepackages": Native(lambda: list(installation.path.sites)),
            "os.getcwd": Native(lambda: self._system.cwd),
            "os.listdir": Native(lambda path: self._names(self._absolute(path)) or UNKNOWN),
            "os.path.abspath": Native(lambda path: posixpath.normpath(self._absolute(path))),
            "os.path.realpath": Native(self._realpath),
            "os.path.exists": Native(self._exists),
            "os.path.isfile": Native(self._path_methods["is_file"]),
            "os.path.isdir": Native(self._path_methods["is_dir"]),
            **dict.fromkeys(("glob.glob", "glob.iglob"), Native(self._glob)),
        }

    def path_method(self, path: PurePosixPath, name: str) -> Value:
        method = self._path_methods.get(name)
        return Native(lambda *args, **options: method(path, *args, **options)) if method else UNKNOWN

    def _absolute(self, path: str | PurePosixPath) -> str:
        return self._system.absolute(posixpath.join(path))

    def _on_path(self, test: Callable[[str], bool]) -> Callable[[str], Value]:
        def run(path: str) -> Value:
            absolute = self._absolute(path)
            # An image has nothing in these, and the container would.
            if absolute.startswith(("/proc/", "/sys/", "/dev/")):
                return UNKNOWN
            if self._root.kind(absolute) is None:
                self._missed(absolute)
            return bool(path) and test(absolute)

        return run

    def _exists(self, path: str) -> Value:
        return self._on_path(lambda absolute: self._root.kind(absolute) is not None)(path)

    def _realpath(self, path: str) -> str:
        return self._root.realpath(self._absolute(path))

    def _as_paths(self, found: Value) -> Value:
        return [PurePosixPath(path) for path in found] if isinstance(found, list) else UNKNOWN

    def _glob(self, pattern: str) -> Value:
        if "**" in pattern or len(pattern) > 1024 or pattern.count("*") > 8:
            return UNKNOWN
        found = [""]
        for part in filter(None, self._absolute(pattern).split("/")):
            if len(found) > limits.GLOB_FOLDERS:
                return UNKNOWN
            found = [f"{folder}/{name}" for folder in found for name in self._matches(folder or "/", part)]
        self._step(len(found))
        found = [path for path in found if self._root.kind(path)]
        return found if len(found) <= limits.VALUE_ITEMS else UNKNOWN

    def _matches(self, folder: str, part: str) -> Iterator[str]:
        if not re.search(r"[*?\[]", part):
            return iter([part])
        names = fnmatch.filter(self._names(folder), part)
        return (name for name in names if part.startswith(".") or not name.startswith("."))

    def _names(self, folder: str) -> list[str]:
        names = self._root.names(folder)
        self._step(10 + len(names))
        return names

    def _folder_of(self, package: str) -> str:
        spec = self._finder.find(package)
        if spec is None:
            raise LookupError(package)
        return spec.locations[0] if spec.locations else posixpath.dirname(spec.origin or "")

    def _find_spec(self, name: str) -> Value:
        spec = spec_object(self._finder.find(name))
        return UNKNOWN if spec is None and (is_standard(name) or name.startswith(".")) else spec

    def _file_finder(self, folder: Value, *_: Value) -> Value:
        if not isinstance(folder, str):
            return UNKNOWN
        return plain_object(find_spec=Native(lambda name: spec_object(self._finder.find_in(name, [folder]))))
