"""Follows an import through Python source, and has the loader open whatever that import would."""

import ast
import builtins
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Protocol

from abiscan.data.packages import OPENERS, STANDARD_IMPORTS
from abiscan.imports.finder import Spec
from abiscan.imports.namespace import Namespace
from abiscan.imports.opening import Opener
from abiscan.imports.operations import as_text
from abiscan.imports.source import Source
from abiscan.imports.standard import ABSENT
from abiscan.imports.statements import Interpreter
from abiscan.imports.target import Target
from abiscan.imports.values import (
    UNKNOWN,
    Deferred,
    Handle,
    Instance,
    Native,
    Opening,
    OutOfSteps,
    Raised,
    Scope,
    Unknown,
    Value,
    error,
)
from abiscan.loader.objects import Fault, Load
from abiscan.loader.process import Process

STEPS_PER_STATEMENT = 20_000
STEPS_PER_TRACE = 100_000  # after these, only plain imports are followed
_ALWAYS_BOUND = {*dir(builtins), "__builtins__", "__cached__", "__annotations__"}
_OPENER_OWNERS = {".".join(name.split(".")[:2]) for name in OPENERS}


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


class Tracer(Interpreter):
    def __init__(self, target: Target, process: Process, guide: Guide) -> None:
        super().__init__()
        self._target, self._guide, self.process = target, guide, process
        self.openings: list[Opening] = []
        self.gave_up = False  # on a statement that may have opened a library
        self.opener = Opener(process, target.installation.interpreter.base_prefix, self._record)
        self.path: list[Value] = list(target.installation.path.entries)
        self._modules: dict[str, Value] = {}
        self._failures: dict[str, Raised] = {}
        self._running: list[tuple[Namespace, int]] = []  # with how many openings there were when each began
        self._doubtful_imports, self._reserve = 0, STEPS_PER_TRACE
        environ = dict(target.installation.system.variables)
        self.values: dict[str, Value] = {
            **target.standard.values,
            **self.opener.values,
            "sys.path": self.path,
            "os.environ": environ,
            "os.getenv": Native(environ.get),
            "str": Native(as_text, False),
            "getattr": Native(self._getattr, False),
            "setattr": Native(self._setattr, False),
            "hasattr": Native(self._hasattr, False),
            "next": Native(lambda items, *default: [*self.iterate(items), *default][0], False),
            "iter": Native(self.iterate, False),
            "sys.exit": Native(self._exit, False),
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

    # Names

    def lookup(self, name: str, scope: Scope) -> Value:
        holder = scope.declared.get(name, scope)
        while name not in holder.variables and holder.parent:
            holder = holder.parent
        if isinstance(holder, Namespace):
            self._settle(holder, name)
            if name not in holder.variables:
                if (
                    scope is holder
                    and scope in self.guards
                    and name not in _ALWAYS_BOUND
                    and not holder.may_bind_unseen(name)
                ):
                    raise Raised(error("NameError"))  # a probe, such as NumPy's for being built
                return self.values[name] if name in self.values else self._from_stars(holder, name) or Unknown(name)
        return self._resolve(holder.variables.get(name, UNKNOWN))

    def bind(self, scope: Scope, name: str, value: Value) -> None:
        super().bind(scope, name, value)
        module = scope.declared.get(name, scope)
        if isinstance(module, Namespace):
            module.bound_at[name] = at = len(module.source) if module.position is None else module.position
            module.bound_by.setdefault(at, set()).add(name)

    def outside_attribute(self, value: Value, name: str) -> Value:
        if isinstance(value, Handle):
            return self.opener.symbol(value, name)
        if isinstance(value, PurePosixPath):
            return self._target.standard.path_method(value, name)
        if isinstance(value, Namespace) and f"{value.spec.name}.{name}" not in _OPENER_OWNERS:
            self._settle(value, name)
            if name in value.variables:
                return self._resolve(value.variables[name])
            if (submodule := self._modules.get(f"{value.spec.name}.{name}")) or (
                submodule := self._from_stars(value, name)
            ):
                return submodule
        owner = value.spec.name if isinstance(value, Namespace) else value.name if isinstance(value, Unknown) else "?"
        dotted = f"{owner}.{name}"
        if dotted in self.values:
            return self.values[dotted]
        if name in ("__file__", "__path__") and (spec := self._target.finder.find(owner)):
            return spec.origin if name == "__file__" else list(spec.locations)
        return self.opener.method(name) or (Unknown(dotted) if len(dotted) < 200 else UNKNOWN)

    def item(self, whole: Value, key: Value) -> Value:
        return (
            self.attribute(whole, key)
            if isinstance(whole, Handle) and isinstance(key, str)
            else super().item(whole, key)
        )

    def _resolve(self, value: Value) -> Value:
        self.step()
        if not isinstance(value, Deferred):
            return value
        module, value.module = value.module, UNKNOWN  # names can be imported in a circle
        try:
            return self.attribute(module, value.name)
        finally:
            value.module = module

    def _settle(self, module: Namespace, name: str) -> None:
        """Run the statements that a global's value depends on."""
        for number in module.due(name):
            if number not in module.ran:
                with suppress(Raised):
                    self._run_statement(module, number, on_demand=True)
        if name in module.variables and module.changed_out_of_sight(name):
            module.variables[name] = UNKNOWN

    def _from_stars(self, module: Namespace, name: str) -> Value:
        for origin in reversed(module.star_imports):
            self.step()
            if isinstance(origin, Namespace) and (name in origin.variables or origin.source.binders(name)):
                return self.attribute(origin, name)
            if isinstance(origin, Unknown) and f"{origin.name}.{name}" in self.values:
                return self.values[f"{origin.name}.{name}"]
            if isinstance(origin, Unknown) and origin.name == "ctypes" and name in ("cdll", "pydll", "util"):
                return Unknown(f"ctypes.{name}")
        return None

    def _getattr(self, value: Value, name: Value, *default: Value) -> Value:
        if not isinstance(name, str):
            return UNKNOWN
        if default and self._hasattr(value, name) is False:
            return default[0]
        return self.attribute(value, name)

    def _setattr(self, holder: Value, name: Value, value: Value) -> None:
        if isinstance(holder, Scope) and isinstance(name, str):
            self.bind(holder, name, value)
        elif isinstance(holder, Handle):
            holder.assigned[name if isinstance(name, str) else "*"] = value

    def _hasattr(self, value: Value, name: Value) -> Value:
        if isinstance(value, Unknown) and isinstance(name, str):
            dotted = f"{value.name}.{name}"
            return True if dotted in self.values else False if dotted in ABSENT else UNKNOWN
        if isinstance(value, Handle) and isinstance(name, str):
            try:
                self.attribute(value, name)
            except Raised:
                self.openings.pop()  # asking is not failing
                return False
        return True if isinstance(value, Instance) and name in value.variables else UNKNOWN

    def _exit(self, *_: Value) -> None:
        raise Raised(Unknown("SystemExit"), self.recent_failures())

    # What the loader did

    def _record(self, name: str, path: str | None, faults: list[Fault], load: Load | None, raises: str | None) -> None:
        opener = self._running[-1][0].spec.origin if self._running else None
        opening = Opening(name, path, faults, load, opener or "", not (self.doubt or self._doubtful_imports))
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

    # Imports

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
        finder = self._target.finder
        parent = self._modules.get(name.rpartition(".")[0])
        if "." in name and not isinstance(parent, Namespace):
            return None
        usual = list(parent.spec.locations) if parent else self._target.installation.path.entries
        folders = parent.variables.get("__path__") if parent else self.path
        if not isinstance(folders, list) or folders == usual:
            return finder.find(name) or (finder.find_in(name, usual) if parent else None)
        known = [folder for folder in folders if isinstance(folder, str) and folder.startswith("/")]
        return finder.find_in(name, known) or finder.find(name)

    def _load(self, name: str, parent: Namespace | None, scope: Scope | None) -> Value:
        spec = self._find(name)
        if parent is None and self._target.is_in_stdlib(spec, name):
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
        module = self._modules[name] = Namespace(spec, self._target.source(spec.origin))
        if follows:
            self._run_module(module)
        return module

    def _load_standard(self, name: str) -> Value:
        """Only the extension module behind it matters."""
        for native in (STANDARD_IMPORTS.get(name), name, f"_{name}"):
            spec = self._target.finder.find(native) if native else None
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
        doubtful = bool(self.doubt)
        self._doubtful_imports += doubtful
        try:
            for number in range(len(module.source)):
                if number not in module.ran and module.runs_in_turn(number):
                    if not module.has_heat_from(number) and self._guide.is_done_with(module.spec, self.opener.flags):
                        break
                    self._run_statement(module, number)
        finally:
            self._doubtful_imports -= doubtful
            self._running.pop()

    def _run_statement(self, module: Namespace, number: int, on_demand: bool = False) -> None:
        module.ran.add(number)
        tree = module.source.tree(number) if self._reserve > 0 or module.source.is_import(number) else None
        outer, steps, openings, guesses = module.position, self.steps, len(self.openings), self.opener.guesses
        module.position, self.steps = number, STEPS_PER_STATEMENT
        # A value that a hot statement waits for is worked out as thoroughly as that statement.
        thorough, self.thorough = self.thorough, module.is_hot(number) or (on_demand and self.thorough)
        with self.afresh():
            try:
                self.run_top_level(tree or (), module)
            except Raised:
                if not self.doubt:
                    raise
            except (OutOfSteps, RecursionError):
                tree = None
            finally:
                self._reserve -= STEPS_PER_STATEMENT - self.steps
                module.position, self.steps, self.thorough = outer, steps, thorough
        if not module.is_hot(number):
            return
        self.gave_up |= tree is None
        # What it bound may hold a library, or the news that there is none.
        asked = len(self.openings) > openings or self.opener.guesses > guesses
        for name in module.bound_by.pop(number, ()):
            value = module.variables.get(name)
            if isinstance(value, Handle):
                module.heat.loaders.add(name)
            if isinstance(value, Handle) or (asked and not isinstance(value, Deferred | Namespace | Unknown)):
                module.heat.add(name)


def _absolute(name: str, level: int, package: str) -> str | None:
    if not level:
        return name
    parts = package.split(".") if package else []
    return ".".join([*parts[: len(parts) - level + 1], *filter(None, [name])]) if level <= len(parts) else None
