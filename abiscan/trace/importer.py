"""Follows an import through Python source, and has the loader open whatever that import would."""

import ast
from collections.abc import Sequence
from typing import Protocol

from abiscan.data.packages import STANDARD_IMPORTS
from abiscan.loader.objects import Fault, Load
from abiscan.loader.process import Process
from abiscan.python.finder import Spec
from abiscan.python.runtime import Runtime
from abiscan.python.source import Source
from abiscan.trace.ctypes_model import Opener
from abiscan.trace.module import Namespace
from abiscan.trace.names import STEPS_PER_STATEMENT, Resolver
from abiscan.trace.values import (
    UNKNOWN,
    Deferred,
    Native,
    Opening,
    Raised,
    Scope,
    Unknown,
    Value,
    error,
)


class Guide(Protocol):
    """Says which of the thousands of modules that an import reaches can matter."""

    def follows(self, spec: Spec, flags: int) -> bool: ...

    def is_done_with(self, spec: Spec, flags: int) -> bool:
        """Whether the imports that remain in a running module can be left out."""

    def may_read(self, spec: Spec) -> bool:
        """Whether a module that is not followed is still worth reading for a value."""

    def faults_after_loading(self, name: str, path: str, load: Load) -> list[Fault]: ...

    def faults_of_absent(self, name: str) -> tuple[str, list[Fault]] | None:
        """The file and faults of a module that import cannot find because its native file is foreign or gone."""

    def opened(self, opening: Opening) -> None: ...


class Tracer(Resolver):
    def __init__(self, runtime: Runtime, process: Process, guide: Guide) -> None:
        super().__init__(runtime, Opener(process, runtime.installation.interpreter.base_prefix, self._record))
        self._guide, self.process = guide, process
        self.path: list[Value] = list(runtime.installation.path.entries)
        self._failures: dict[str, Raised] = {}
        self._running: list[tuple[Namespace, int]] = []  # with how many openings there were when each began
        self.values |= {
            "sys.path": self.path,
            "importlib.import_module": Native(self._import_by_call, False),
            "__import__": Native(lambda name, *_, **__: self._import_by_call(name) and UNKNOWN, False),
        }

    def trace(self, name: str) -> Raised | None:
        """Import a module as a user's script would. Returns what that raises."""
        self.steps = STEPS_PER_STATEMENT
        try:
            self._import(name)
        except Raised as raised:
            return raised
        return None

    def trace_line(self, path: str, line: str) -> Raised | None:
        """Run one import line of a .pth file."""
        module = Namespace(Spec("", path), Source(lambda: line.encode("utf-8", "replace")))
        module.variables["sitedir"] = path.rpartition("/")[0]
        try:
            self._run_module(module)
        except Raised as raised:
            return raised
        return None

    def has_imported(self, name: str) -> bool:
        """Whether its code was followed, to the end or to a failure."""
        module = self._modules.get(name)
        return name in self._failures or (isinstance(module, Namespace) and module.imported)

    def has_passed_over(self, name: str) -> bool:
        """Whether it was imported without its code being followed."""
        return name in self._modules and not self.has_imported(name)

    def _record(self, name: str, path: str | None, faults: list[Fault], load: Load | None, raises: str | None) -> None:
        opener = self._running[-1][0].spec.origin if self._running else None
        opening = Opening(name, path, faults, load, opener or "")
        self.openings.append(opening)
        self._guide.opened(opening)
        if faults and raises:
            earlier = self.recent_failures() if path is None else [opening]
            raise Raised(
                error(raises, faults[0].message), [opening, *(each for each in earlier if each is not opening)]
            )

    def recent_failures(self) -> Sequence[Opening]:
        latest = {opening.name: opening for opening in self.openings[self._running[-1][1] if self._running else 0 :]}
        folder = (self._running[-1][0].spec.name if self._running else "").partition(".")[0]
        return [opening for opening in latest.values() if opening.faults and f"/{folder}" in opening.opener]

    def run_import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        importer = scope.module
        assert isinstance(importer, Namespace)
        if isinstance(node, ast.Import):
            for alias in node.names:
                module, top = self._import(alias.name, scope), alias.name.partition(".")[0]
                self.bind(scope, alias.asname or top, module if alias.asname else self._modules.get(top, UNKNOWN))
                self._inherit_heat(importer, module, f"{alias.asname or alias.name}.")
            return
        name = _absolute(node.module or "", node.level, importer.package)
        module = self._import(name, scope) if name else UNKNOWN
        for alias in node.names:
            local, inner = alias.asname or alias.name, f"{name}.{alias.name}"
            if alias.name == "*":
                importer.star_imports.append(module)
                self._inherit_heat(importer, module, "")
            elif isinstance(module, Namespace) and module.spec.locations and self._is_submodule(module, inner, scope):
                self.bind(scope, local, submodule := self._import(inner, scope))
                self._inherit_heat(importer, submodule, f"{local}.")
            else:
                self.bind(scope, local, Deferred(module, alias.name))
                if isinstance(module, Namespace) and alias.name in module.loaders:
                    importer.heat.add(local)
                    importer.heat.loaders.add(local)

    def _is_submodule(self, package: Namespace, name: str, scope: Scope) -> bool:
        if self._find(name) or self._guide.faults_of_absent(name):
            return name.rpartition(".")[2] not in package.variables
        if scope not in self.guards or not package.imported:
            return False
        # A probe for a module that this build may not have.
        data = package.source.data
        return not any(
            word in data for word in (name.rpartition(".")[2].encode(), b"import *", b"__getattr__", b"globals()")
        )

    def _inherit_heat(self, importer: Namespace, module: Value, prefix: str) -> None:
        if isinstance(module, Namespace) and module is not importer:
            for name in list(module.loaders):
                importer.heat.add(prefix + name)
                if not prefix:
                    importer.heat.loaders.add(name)

    def _import_by_call(self, name: Value, package: Value = None) -> Value:
        if not isinstance(name, str) or not isinstance(package or "", str):
            self.gave_up = True
            return UNKNOWN
        level = len(name) - len(name.lstrip("."))
        absolute = _absolute(name[level:], level, package or "")
        return self._import(absolute, self.guards[-1] if self.guards else None) if absolute else UNKNOWN

    def _import(self, name: str, scope: Scope | None = None) -> Value:
        if name in self._failures:
            raise self._failures[name]
        if name not in self._modules:
            parent = name.rpartition(".")[0]
            above = self._import(parent, scope) if parent else None
            if name in self._modules or name in self._failures:  # the parent imported it
                return self._import(name)
            try:
                self._modules[name] = Unknown(name) if isinstance(above, Unknown) else self._load(name, above, scope)
            except Raised as raised:
                self._modules.pop(name, None)
                if raised.causes:
                    self._failures[name] = raised
                raise
        return self._modules[name]

    def _find(self, name: str) -> Spec | None:
        finder = self._runtime.finder
        parent = self._modules.get(name.rpartition(".")[0])
        if "." in name and not isinstance(parent, Namespace):
            return None
        usual = list(parent.spec.locations) if parent else self._runtime.installation.path.entries
        folders = parent.variables.get("__path__") if parent else self.path
        if not isinstance(folders, list) or folders == usual:
            return finder.find(name) or (finder.find_in(name, usual) if parent else None)
        known = [folder for folder in folders if isinstance(folder, str) and folder.startswith("/")]
        return finder.find_in(name, known) or finder.find(name)

    def _load(self, name: str, parent: Namespace | None, scope: Scope | None) -> Value:
        spec = self._find(name)
        if parent is None and self._runtime.is_in_stdlib(spec, name):
            return self._load_standard(name)
        if (spec is None or spec.origin is None) and (absent := self._guide.faults_of_absent(name)):
            self._record(name, absent[0], absent[1], None, "ModuleNotFoundError")
        if spec is None:
            # Import hooks can serve what no folder holds, so absence counts only where the code expects it.
            certain = (parent and parent.spec.locations and scope in self.guards) or (parent is None and self.guards)
            if certain and UNKNOWN not in self.path:
                raise Raised(error("ModuleNotFoundError", f"No module named {name!r}"))
            return Unknown(name)
        if spec.origin is None:
            return Namespace(spec, Source(bytes))
        follows = self._guide.follows(spec, self.opener.flags)
        if spec.is_extension and follows:
            self._open_module(name, spec.origin, "ImportError")
        if not spec.origin.endswith(".py") or not (follows or self._guide.may_read(spec)):
            return Namespace(spec, Source(bytes)) if spec.locations and follows else Unknown(name)
        module = self._modules[name] = Namespace(spec, self._runtime.source(spec.origin))
        if follows:
            self._run_module(module)
        return module

    def _load_standard(self, name: str) -> Value:
        """Only the extension module behind it matters."""
        for native in (STANDARD_IMPORTS.get(name), name, f"_{name}"):
            spec = self._runtime.finder.find(native) if native else None
            if spec and spec.origin and spec.is_extension:
                essential = native in (name, STANDARD_IMPORTS.get(name))
                load = self._open_module(spec.name, spec.origin, "ImportError" if essential else None)
                if native == "_ctypes":
                    self.opener.caller = load.scope[0]
                break
        return Unknown(name)

    def _open_module(self, name: str, path: str, raises: str | None) -> Load:
        load = self.process.dlopen(path, self.opener.flags)
        self._record(name, path, load.faults or self._guide.faults_after_loading(name, path, load), load, raises)
        return load

    def _run_module(self, module: Namespace) -> None:
        module.begin()
        self._running.append((module, len(self.openings)))
        try:
            for number in range(len(module.source)):
                if number not in module.ran and module.runs_in_turn(number):
                    if not module.has_heat_from(number) and self._guide.is_done_with(module.spec, self.opener.flags):
                        break
                    self._run_statement(module, number)
        finally:
            self._running.pop()


def _absolute(name: str, level: int, package: str) -> str | None:
    if not level:
        return name
    parts = package.split(".") if package else []
    return ".".join([*parts[: len(parts) - level + 1], *filter(None, [name])]) if level <= len(parts) else None
