"""Evaluates expressions as far as reading allows. All else is Unknown."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol

from abiscan import limits
from abiscan.python.results import Observation
from abiscan.python.source import written_value
from abiscan.trace.operations import as_text, attempt, member, operate, subscript
from abiscan.trace.values import (
    UNKNOWN,
    Deferred,
    Function,
    Generator,
    Handle,
    Instance,
    Native,
    OutOfSteps,
    Raised,
    Scope,
    Unknown,
    Value,
    builtin_exception,
    cost_of,
    is_fact,
    truth,
)


class Host(Protocol):
    """Answers for all that lies outside the code being run: globals, imports and the loader."""

    def global_value(self, name: str, module: Scope, scope: Scope) -> Value:
        """Look up a name that is not local to `scope`."""

    def outside_attribute(self, value: Value, name: str) -> Value:
        """Look up an attribute of a module, a library or an Unknown."""

    def run_import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None: ...

    def recent_failures(self) -> Sequence[Observation]:
        """Return the native failures that an explicit `raise` may be about."""

    def dismiss(self, raised: Raised) -> None:
        """Hear of an exception that does not count, because it was raised under an unknown condition."""


class Evaluator(ABC):
    def __init__(self, host: Host) -> None:
        self.host = host
        self.steps = 0  # those that are left
        self.doubt = 0  # how many enclosing conditions are unknown

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None: ...

    @abstractmethod
    def call_function(self, function: Function, arguments: Sequence[Value], options: dict[str, Value]) -> Value: ...

    @abstractmethod
    def run_generator(self, generator: Generator, on_yield: Callable[[Value], None]) -> None: ...

    @abstractmethod
    def yielded(self, value: Value) -> None: ...

    @abstractmethod
    def either(self, first: Callable[[], Value], second: Callable[[], Value]) -> Value:
        """Run both sides of a condition that is unknown."""

    def step(self, count: int = 1) -> None:
        self.steps -= count
        if self.steps < 0:
            raise OutOfSteps

    def lookup(self, name: str, scope: Scope) -> Value:
        holder = scope.declared.get(name, scope)
        while name not in holder.variables and holder.parent:
            holder = holder.parent
        if holder.parent is None:
            return self.host.global_value(name, holder, scope)
        return self.resolve(holder.variables[name])

    def resolve(self, value: Value) -> Value:
        """Look up a name that was imported from a module. Any other value stays as it is."""
        self.step()
        if not isinstance(value, Deferred):
            return value
        module, value.module = value.module, UNKNOWN  # names can be imported in a circle
        try:
            return self.attribute(module, value.name)
        finally:
            value.module = module

    def _paid(self, value: Value, *inputs: Value) -> Value:
        """Charge for making a value from others."""
        self.step(cost_of(value) + sum(map(cost_of, inputs)))
        return value

    def _operate(self, op: ast.AST, left: Value, right: Value) -> Value:
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, Instance):
            known = truth(self.call(self.attribute(right, "__contains__"), [left]))
            return UNKNOWN if known is None else known == isinstance(op, ast.In)
        return self._paid(operate(op, left, right), left, right)

    def evaluate(self, node: ast.expr | None, scope: Scope) -> Value:
        self.step()
        match node:
            case None:
                return None
            case ast.Constant(value):
                return _constant(value)
            case ast.Name(name):
                return self.lookup(name, scope)
            case ast.Attribute(owner, name):
                return self.attribute(self.evaluate(owner, scope), name)
            case ast.Call():
                return self._call(node, scope)
            case ast.List(items) | ast.Set(items):
                return self._spread(items, scope)
            case ast.Tuple(items):
                return tuple(self._spread(items, scope))
            case ast.Dict(keys, values):
                pairs = zip(self._spread_keys(keys, scope), self._spread(values, scope), strict=False)
                return attempt(dict, pairs)
            case ast.JoinedStr(parts):
                texts = [self.evaluate(part, scope) for part in parts]
                return self._paid("".join(texts)) if is_fact(texts) else UNKNOWN
            case ast.FormattedValue(inner, conversion, spec):
                text = self._paid(as_text(self.evaluate(inner, scope)))
                return text if spec is None and conversion in (-1, ord("s")) else UNKNOWN
            case ast.BinOp(left, op, right):
                return self._operate(op, self.evaluate(left, scope), self.evaluate(right, scope))
            case ast.Compare():
                return self._compare(node, scope)
            case ast.BoolOp(op, operands):
                return self._short_circuit(operands, isinstance(op, ast.Or), scope)
            case ast.UnaryOp(op, operand):
                return _unary(op, self.evaluate(operand, scope))
            case ast.IfExp(test, body, orelse):
                known = truth(self.evaluate(test, scope))
                if known is None:
                    return self.either(lambda: self.evaluate(body, scope), lambda: self.evaluate(orelse, scope))
                return self.evaluate(body if known else orelse, scope)
            case ast.Subscript(whole, key):
                return self.item(self.evaluate(whole, scope), self.evaluate(key, scope))
            case ast.Slice(lower, upper, stride):
                return slice(*(self.evaluate(part, scope) for part in (lower, upper, stride)))
            case ast.ListComp(item, loops) | ast.SetComp(item, loops) | ast.GeneratorExp(item, loops):
                found: list[Value] = []
                self._comprehend(item, loops, Scope(scope), found)
                return found
            case ast.DictComp(key, item, loops):
                entries: list[Value] = []
                self._comprehend(ast.Tuple([key, item], ast.Load()), loops, Scope(scope), entries)
                is_known = all(isinstance(entry, tuple) and is_fact(entry[0]) for entry in entries)
                return attempt(dict, entries) if is_known else UNKNOWN
            case ast.NamedExpr(target, inner):
                self.assign(target, result := self.evaluate(inner, scope), scope)
                return result
            case ast.Lambda():
                return Function(node, scope)
            case ast.Yield(inner):
                self.yielded(self.evaluate(inner, scope))
            case ast.YieldFrom(inner):
                for each in self.iterate(self.evaluate(inner, scope)):
                    self.yielded(each)
        return UNKNOWN

    def attribute(self, value: Value, name: str) -> Value:
        if isinstance(value, Instance):
            return self._inherited(value, value, name, 0)
        found = member(value, name, lambda: self.doubt > 0)
        return self.host.outside_attribute(value, name) if found is UNKNOWN else self._paid(found)

    def item(self, whole: Value, key: Value) -> Value:
        if isinstance(whole, Handle) and isinstance(key, str):
            return self.attribute(whole, key)
        if isinstance(whole, Instance) and not whole.is_class:
            return self.call(self.attribute(whole, "__getitem__"), [key])
        return self._paid(subscript(whole, key))

    def call(self, callee: Value, arguments: Sequence[Value] = (), options: dict[str, Value] | None = None) -> Value:
        options = options or {}
        if isinstance(callee, Function):
            return self.call_function(callee, [*callee.bound, *arguments], options)
        if isinstance(callee, Native):
            known = not callee.needs_facts or is_fact(list(arguments), options)
            return self._paid(attempt(callee.run, *arguments, **options) if known else UNKNOWN, *arguments)
        if builtin_exception(callee) or (isinstance(callee, Instance) and callee.is_class):
            instance = Instance([callee], args=tuple(arguments))
            self.call(self.attribute(instance, "__init__"), arguments, options)
            return instance
        return Unknown(f"{callee.name}()") if isinstance(callee, Unknown) and len(callee.name) < 200 else UNKNOWN

    def iterate(self, value: Value) -> list[Value]:
        """Return a value's items. An Unknown among them stands for any number of others."""
        if isinstance(value, Generator):
            items: list[Value] = []
            self.run_generator(value, lambda item: items.append(UNKNOWN if self.doubt else item))
            return items
        return (
            list(value)
            if isinstance(value, list | tuple | dict | str) and len(value) <= limits.VALUE_ITEMS
            else [UNKNOWN]
        )

    def _inherited(self, owner: Instance, holder: Value, name: str, depth: int) -> Value:
        self.step()
        if not isinstance(holder, Instance) or depth > 8:
            return UNKNOWN
        if name not in holder.variables:
            inherited = (self._inherited(owner, base, name, depth + 1) for base in holder.bases)
            return next((value for value in inherited if value is not UNKNOWN), UNKNOWN)
        found = holder.variables[name]
        if not (isinstance(found, Function) and holder.is_class and isinstance(found.node, ast.FunctionDef)):
            return found
        decorators = " ".join(map(ast.unparse, found.node.decorator_list))
        if "staticmethod" in decorators or (owner.is_class and "classmethod" not in decorators):
            return found
        method = Function(found.node, found.scope, [owner])
        return self.call(method) if "property" in decorators else method

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        callee, arguments = self.evaluate(node.func, scope), self._spread(node.args, scope)
        options: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, scope)
            if keyword.arg:
                options[keyword.arg] = value
            elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
                options.update(value)
            else:
                options["**"] = UNKNOWN
        return self.call(callee, arguments, options)

    def _spread(self, nodes: Sequence[ast.expr], scope: Scope) -> list[Value]:
        items: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self._paid(self.iterate(self.evaluate(node.value, scope)))
            else:
                items.append(self.evaluate(node, scope))
        return items

    def _spread_keys(self, keys: Sequence[ast.expr | None], scope: Scope) -> list[Value]:
        values = [self.evaluate(key, scope) if key else UNKNOWN for key in keys]
        return [value if is_fact(value) else UNKNOWN for value in values]

    def _compare(self, node: ast.Compare, scope: Scope) -> Value:
        left, result = self.evaluate(node.left, scope), True
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand, scope)
            outcome, left = self._operate(op, left, right), right
            if outcome is False:
                return False
            result = result if outcome is True else outcome
        return result

    def _short_circuit(self, operands: Sequence[ast.expr], stops_on: bool, scope: Scope) -> Value:
        value = self.evaluate(operands[0], scope)
        known = truth(value)
        if len(operands) == 1 or known == stops_on:
            return value
        if known is not None:
            return self._short_circuit(operands[1:], stops_on, scope)
        rest: list[Value] = []
        self.either(lambda: rest.append(self._short_circuit(operands[1:], stops_on, scope)), lambda: None)
        # `unknown and False` is false whichever it is; `unknown or "name"` is true, but not known to be the name.
        return stops_on if rest and truth(rest[0]) == stops_on and (not stops_on or rest[0] is True) else UNKNOWN

    def _comprehend(self, item: ast.expr, loops: Sequence[ast.comprehension], scope: Scope, found: list[Value]) -> None:
        if not loops:
            found.append(self.evaluate(item, scope))
            return
        for value in self.iterate(self.evaluate(loops[0].iter, scope)):
            self.assign(loops[0].target, value, scope)
            tests = [truth(self.evaluate(test, scope)) for test in loops[0].ifs]
            if False in tests:
                continue
            if None in tests or value is UNKNOWN:
                self.either(lambda: self._comprehend(item, loops[1:], scope, []), lambda: None)
                found.append(UNKNOWN)
            else:
                self._comprehend(item, loops[1:], scope, found)


def _constant(value: Value) -> Value:
    if isinstance(value, str | bytes):
        value = written_value(value)
        return UNKNOWN if value is None or not is_fact(value) else value
    return value if is_fact(value) else UNKNOWN


def _unary(op: ast.unaryop, value: Value) -> Value:
    if isinstance(op, ast.Not):
        known = truth(value)
        return UNKNOWN if known is None else not known
    if not isinstance(value, int):
        return UNKNOWN
    if isinstance(op, ast.Invert):
        return ~int(value)
    return -value if isinstance(op, ast.USub) else value
