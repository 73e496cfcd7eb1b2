"""What the import tracer computes with, besides Python's own strings, numbers and containers."""

import ast
import builtins
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from abiscan import limits
from abiscan.loader.objects import Load
from abiscan.python.results import Observation

Value = Any


class Unknown:
    """A value that reading cannot tell. It keeps a dotted name, such as `os.path.join`, where it has one."""

    __slots__ = ("name",)

    def __init__(self, name: str = "?") -> None:
        self.name = name


UNKNOWN = Unknown()


class Scope:
    def __init__(self, parent: "Scope | None") -> None:
        self.parent = parent
        self.variables: dict[str, Value] = {}
        self.declared: dict[str, Scope] = {}  # names under `global` or `nonlocal`
        self.module: Scope = parent.module if parent else self

    def set(self, name: str, value: Value) -> None:
        self.variables[name] = value


class Deferred:
    """A name imported from a module, looked up only if it is used."""

    def __init__(self, module: Value, name: str) -> None:
        self.module, self.name = module, name


class Function:
    def __init__(self, node: ast.FunctionDef | ast.Lambda, scope: Scope, bound: Sequence[Value] = ()) -> None:
        self.node, self.scope, self.bound = node, scope, bound


class Generator:
    def __init__(self, node: ast.FunctionDef, scope: Scope) -> None:
        self.node, self.scope = node, scope


class Native:
    """A function that abiscan models."""

    def __init__(self, run: Callable[..., Value], needs_facts: bool = True, kind: type | None = None) -> None:
        """`kind` is the type that it stands for, where it is one."""
        self.run, self.needs_facts, self.kind = run, needs_facts, kind


class Instance(Scope):
    """An object, or with `is_class` a class. Attributes that it lacks are looked for in `bases`."""

    def __init__(self, bases: Sequence[Value] = (), is_class: bool = False, **attributes: Value) -> None:
        super().__init__(None)
        self.bases, self.is_class = bases, is_class
        self.variables.update(attributes)


class Handle:
    """An opened library. `load` is None for the process itself."""

    def __init__(self, load: Load | None) -> None:
        self.load = load
        self.assigned: dict[str, Value] = {}  # attributes that the code has set on it


class Raised(Exception):
    """An exception in the traced code. `causes` are the native failures behind it."""

    def __init__(self, error: Value, causes: Sequence[Observation] = ()) -> None:
        self.error, self.causes = error, causes

    def in_its_own_words(self) -> list[Observation]:
        """Return the causes. Those that the loader never saw get this exception's message, where that is known."""
        arguments = self.error.variables.get("args") if isinstance(self.error, Instance) else None
        if not isinstance(arguments, tuple) or len(arguments) != 1 or not isinstance(arguments[0], str):
            return list(self.causes)
        return [
            replace(each, faults=[each.faults[0]._replace(message=arguments[0])])
            if each.attempt is None and each.missing
            else each
            for each in self.causes
        ]

    @property
    def kills(self) -> bool:
        return any(cause.faults[0].kills for cause in self.causes)


class OutOfSteps(Exception):
    pass


def error(kind: str, message: Value = UNKNOWN) -> Instance:
    return Instance([Unknown(kind)], args=(message,))


def is_instance(value: Value, kind: Value, depth: int = 0) -> bool | None:
    """Say whether an exception is of a class. Returns None when that cannot be told."""
    if isinstance(kind, tuple):
        answers = [is_instance(value, each, depth + 1) for each in kind[:16]] if depth < 2 else [None]
        return True if True in answers else None if None in answers else False
    if value is kind:
        return True
    if isinstance(value, Instance):
        answers = [is_instance(base, kind, depth + 1) for base in value.bases[:2]] if depth < 8 else [None]
        return True if True in answers else None if None in answers else False
    own, wanted = (builtin_exception(each) for each in (value, kind))
    if own and wanted:
        return issubclass(own, wanted)
    return False if own and isinstance(kind, Instance) else None


def builtin_exception(value: Value) -> type[BaseException] | None:
    found = getattr(builtins, value.name, None) if isinstance(value, Unknown) else None
    return found if isinstance(found, type) and issubclass(found, BaseException) else None


def is_fact(*values: Value) -> bool:
    """Say whether values are plain, wholly known, and small enough to hand to Python's own operations."""
    waiting, items, characters = list(values), 0, 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, str | bytes):
            characters += len(value)
        elif isinstance(value, PurePosixPath):
            characters += len(str(value))
        elif isinstance(value, int):
            if value.bit_length() > 128:
                return False
        elif isinstance(value, list | tuple | dict):
            items += len(value) + 1
            waiting += [*value, *value.values()] if isinstance(value, dict) else value
        elif not isinstance(value, float | None):
            return False
        if characters > limits.VALUE_CHARACTERS or items > limits.VALUE_ITEMS:
            return False
    return True


def cost_of(value: Value) -> int:
    """Return the steps that making or searching a value is worth, so that time and memory follow the steps."""
    if isinstance(value, str | bytes):
        return len(value) >> 8
    if isinstance(value, PurePosixPath):
        return len(str(value)) >> 6
    return len(value) >> 2 if isinstance(value, list | tuple | dict) else 0


def truth(value: Value) -> bool | None:
    """Return `bool(value)`, or None where that is unknown."""
    if isinstance(value, Unknown | Generator):
        return None
    if isinstance(value, list | dict) and value and all(isinstance(item, Unknown) for item in value):
        return None  # it may be a stand-in for items that were perhaps added
    return bool(value)


def merge(first: Value, second: Value) -> Value:
    """Return what a name holds when either value is possible."""
    return first if first is second or (is_fact(first, second) and first == second) else UNKNOWN
