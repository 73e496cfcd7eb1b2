"""Gives names and attributes their values, running a module's statements only as they are needed."""

import builtins
from contextlib import suppress
from pathlib import PurePosixPath

from abiscan.data.packages import OPENERS
from abiscan.python.runtime import Runtime
from abiscan.trace.ctypes_model import Opener
from abiscan.trace.module import Namespace
from abiscan.trace.operations import as_text
from abiscan.trace.statements import Interpreter
from abiscan.trace.stdlib_model import ABSENT, StandardLibrary
from abiscan.trace.values import (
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

STEPS_PER_STATEMENT = 20_000
STEPS_PER_TRACE = 100_000  # after these, only plain imports are followed
_ALWAYS_BOUND = {*dir(builtins), "__builtins__", "__cached__", "__annotations__"}
_OPENER_OWNERS = {".".join(name.split(".")[:2]) for name in OPENERS}


class Resolver(Interpreter):
    def __init__(self, runtime: Runtime, opener: Opener) -> None:
        super().__init__()
        self._runtime, self.opener = runtime, opener
        self.openings: list[Opening] = []
        self.gave_up = False  # on a statement that may have opened a library
        self._modules: dict[str, Value] = {}
        self._reserve = STEPS_PER_TRACE
        self._standard = StandardLibrary(runtime.installation, runtime.linker, runtime.finder)
        environ = dict(runtime.installation.system.variables)
        self.values: dict[str, Value] = {
            **self._standard.values,
            **self.opener.values,
            "os.environ": environ,
            "os.getenv": Native(environ.get),
            "str": Native(as_text, False),
            "getattr": Native(self._getattr, False),
            "setattr": Native(self._setattr, False),
            "hasattr": Native(self._hasattr, False),
            "next": Native(lambda items, *default: [*self.iterate(items), *default][0], False),
            "iter": Native(self.iterate, False),
            "sys.exit": Native(self._exit, False),
        }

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
            return self._standard.path_method(value, name)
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
        if name in ("__file__", "__path__") and (spec := self._runtime.finder.find(owner)):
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
