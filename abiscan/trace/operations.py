"""Python's operators and methods on known values. Only pure ones of bounded cost are ever carried out."""

import ast
import operator
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from abiscan import limits
from abiscan.trace.values import UNKNOWN, Instance, Native, Unknown, Value, is_fact

_OPERATORS: dict[type[ast.AST], Callable[[Value, Value], Value]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod, ast.BitOr: operator.or_, ast.BitAnd: operator.and_, ast.Eq: operator.eq,
    ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.In: lambda item, whole: item in whole, ast.NotIn: lambda item, whole: item not in whole,
}  # fmt: skip
_GROWING: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Mult: operator.mul, ast.Pow: operator.pow, ast.LShift: operator.lshift,
}  # fmt: skip
_TEXT_METHODS = frozenset({
    "capitalize", "count", "decode", "encode", "endswith", "find", "isdigit", "lower", "lstrip", "partition",
    "removeprefix", "removesuffix", "rfind", "rpartition", "rsplit", "rstrip", "split", "splitlines", "startswith",
    "strip", "title", "upper",
})  # fmt: skip
_PATH_ATTRIBUTES = frozenset({"name", "parent", "parts", "stem", "suffix", "suffixes"})
_PATH_METHODS = frozenset({"as_posix", "is_absolute", "joinpath", "with_name", "with_suffix"})
_MUTATORS = frozenset({"append", "extend", "insert", "pop", "remove", "reverse", "setdefault", "update"})
# A format whose result could be of any size, or that reads attributes.
_UNSAFE_FORMAT = re.compile(r"\d{3}|\{[^{}]*[{.\[]")
_UNSAFE_PERCENT = re.compile(r"[%)][-#0 +.\d]{0,12}(\d{3}|\*)")


def attempt(function: Callable[..., Value], *arguments: Value, **options: Value) -> Value:
    """Call a function. An error gives an unknown value, since it is more likely the trace's than the code's."""
    try:
        return function(*arguments, **options)
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
        return UNKNOWN


def operate(op: ast.AST, left: Value, right: Value) -> Value:
    if isinstance(op, ast.Is | ast.IsNot):
        if isinstance(left, Unknown) or isinstance(right, Unknown):
            return UNKNOWN
        return (left is right) == isinstance(op, ast.Is)
    if isinstance(op, ast.Add) and type(left) is type(right) and isinstance(left, list | tuple):
        return left + right if len(left) + len(right) <= limits.VALUE_ITEMS else UNKNOWN
    if isinstance(op, ast.In | ast.NotIn) and isinstance(right, dict):
        right = list(right)
    if not is_fact(left, right):
        return UNKNOWN
    if type(op) in _GROWING:
        is_small = all(isinstance(number, int) and 0 <= number <= 1000 for number in (left, right))
        return _GROWING[type(op)](left, right) if is_small else UNKNOWN
    if isinstance(op, ast.Mod) and not isinstance(left, int) and not _is_safe_template(left, right):
        return UNKNOWN
    return attempt(_OPERATORS[type(op)], left, right) if type(op) in _OPERATORS else UNKNOWN


def _is_safe_template(template: Value, values: Value) -> bool:
    """Say whether `template % values` stays small."""
    if not isinstance(template, str) or _UNSAFE_PERCENT.search(template) or re.search(r"[-#0 +.\d]{13}", template):
        return False
    return template.count("%") * len(repr(values)) <= 64 * limits.VALUE_CHARACTERS


def subscript(whole: Value, key: Value) -> Value:
    known = is_fact(key.start, key.stop, key.step) if isinstance(key, slice) else is_fact(key)
    return attempt(operator.getitem, whole, key) if known and isinstance(whole, str | list | tuple | dict) else UNKNOWN


def as_text(value: Value) -> Value:
    """Return `str(value)`. For an exception that is its one argument."""
    arguments = value.variables.get("args") if isinstance(value, Instance) else None
    if isinstance(arguments, tuple) and len(arguments) == 1:
        value = arguments[0]
    return str(value) if is_fact(value) else UNKNOWN


def member(value: Value, name: str, in_doubt: Callable[[], bool]) -> Value:
    """Return an attribute of a string, container or path."""
    if isinstance(value, str | bytes):
        if name in _TEXT_METHODS:
            return Native(attempt(getattr, value, name)) if hasattr(value, name) else UNKNOWN
        if name in ("join", "replace") or (name == "format" and _is_safe_format(value)):
            return Native(lambda *args, **options: _grow(value, name, args, options))
    elif isinstance(value, PurePosixPath):
        if name in _PATH_ATTRIBUTES:
            return getattr(value, name)
        if name == "parents":
            return list(value.parents) if len(value.parts) <= limits.PATH_PARTS else UNKNOWN
        if name in _PATH_METHODS:
            return Native(getattr(value, name))
    elif isinstance(value, list | dict):
        if isinstance(value, dict) and name in ("items", "keys", "values"):
            return Native(lambda: list(getattr(value, name)()))
        if isinstance(value, dict) and name == "get":
            return Native(
                lambda key, default=None: value.get(key, default) if is_fact(key, list(value)) else UNKNOWN, False
            )
        if name == "copy":
            return Native(value.copy)
        return Native(lambda *args, **options: _mutate(value, name, args, in_doubt() or bool(options)), False)
    elif isinstance(value, tuple) and name in getattr(value, "_fields", ()):
        return getattr(value, name)
    return UNKNOWN


def _is_safe_format(template: str | bytes) -> bool:
    if not isinstance(template, str) or len(template) > limits.VALUE_CHARACTERS:
        return False
    fields = re.findall(r"\{[^}]*", template.replace("{{", ""))
    return not any(_UNSAFE_FORMAT.search(field) for field in fields)


def _grow(text: str | bytes, method: str, arguments: tuple[Value, ...], options: dict[str, Value]) -> Value:
    if len(text) * len(repr((arguments, options))) > 64 * limits.VALUE_CHARACTERS:
        return UNKNOWN
    return getattr(text, method)(*arguments, **options)


def _mutate(whole: list[Value] | dict[Value, Value], method: str, arguments: tuple[Value, ...], unsure: bool) -> Value:
    if method == "add":
        method = "append"  # a list stands for a set
    if method in ("index", "count") or len(whole) > limits.VALUE_ITEMS:
        return UNKNOWN
    if isinstance(whole, dict) and method in ("pop", "setdefault") and unsure and arguments and is_fact(arguments[0]):
        attempt(whole.__setitem__, arguments[0], UNKNOWN)  # the other keys stay as they are
        return UNKNOWN
    compares = method in ("remove", "sort")
    known = is_fact(whole, arguments) if compares else method in ("append", "insert") or is_fact(arguments)
    if unsure or not known or (method not in _MUTATORS and method != "sort"):
        poison(whole)
        return UNKNOWN
    return attempt(getattr(whole, method), *arguments) if hasattr(whole, method) else UNKNOWN


def poison(whole: list[Value] | dict[Value, Value]) -> None:
    """Record that a container may hold anything more."""
    if isinstance(whole, dict):
        whole[UNKNOWN] = UNKNOWN
    elif not whole or whole[0] is not UNKNOWN:
        whole.insert(0, UNKNOWN)
