"""`re`, for the simple patterns with which code picks a library from a folder. No other pattern is ever run."""

import re
from collections.abc import Callable

from abiscan.trace.stdlib_model import plain_object
from abiscan.trace.values import UNKNOWN, Native, Value

_LONGEST_PATTERN, _LONGEST_TEXT = 120, 120
_MOST_REPEATS, _MOST_CHOICES = 3, 4
# A repeated group can take exponential time, and the rest make the compiler warn or are rarely needed.
_UNSAFE = re.compile(r"\)[*+{]|\{|\(\?[^:]|\\\d|\[\[|--|&&|~~|\|\|")
_METHODS = ("match", "search", "fullmatch")


def _is_safe(pattern: Value) -> bool:
    if not isinstance(pattern, str) or len(pattern) > _LONGEST_PATTERN or _UNSAFE.search(pattern):
        return False
    repeats, choices = pattern.count("*") + pattern.count("+"), pattern.count("?") + pattern.count("|")
    return repeats <= _MOST_REPEATS and choices <= _MOST_CHOICES


def _run(step: Callable[[int], None], method: str, pattern: Value, text: Value) -> Value:
    if not _is_safe(pattern) or not isinstance(text, str) or len(text) > _LONGEST_TEXT:
        return UNKNOWN
    # What backtracking can cost is paid before it starts.
    power = pattern.count("*") + pattern.count("+") + (method == "search")
    step((len(text) ** power << pattern.count("?") + pattern.count("|")) >> 12)
    try:
        match = getattr(re.compile(pattern), method)(text)
    except re.error:
        return UNKNOWN
    return match and plain_object(
        group=Native(match.group), groups=Native(match.groups), __getitem__=Native(match.group)
    )


def regex_values(step: Callable[[int], None]) -> dict[str, Value]:
    """Return the functions of `re` by dotted name. `step` is told what a match may cost."""

    def function(method: str, *pattern: Value) -> Native:
        return Native(lambda *arguments: _run(step, method, *pattern, *arguments))

    def compiled(pattern: Value) -> Value:
        return plain_object(**{method: function(method, pattern) for method in _METHODS})

    return {"re.compile": Native(compiled), **{f"re.{method}": function(method) for method in _METHODS}}
