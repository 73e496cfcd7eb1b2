"""`[tool.abiscan]` in pyproject.toml."""

import os
import sys
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from abiscan.errors import ScanError

_KINDS = {"targets": list, "python": str, "env": dict, "platform": str, "ignore": list, "baseline": str, "strict": bool}
_EXPECTED = {list: "a list of strings", str: "a string", dict: "a table of strings", bool: "true or false"}


class Options(NamedTuple):
    targets: tuple[str, ...] = ()
    python: str | None = None
    env: Mapping[str, str] = {}
    platform: str | None = None
    ignore: tuple[str, ...] = ()
    baseline: str | None = None
    strict: bool = False

    def under(self, options: "Options") -> "Options":
        """Options win, except that their variables and ignores add to these."""
        return Options(
            options.targets or self.targets,
            options.python or self.python,
            {**self.env, **options.env},
            options.platform or self.platform,
            self.ignore + options.ignore,
            self.baseline if options.baseline is None else options.baseline,
            self.strict or options.strict,
        )


def nearest(word: str, choices: Collection[str], cutoff: float = 0.0) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, choices, 1, cutoff)), None)


def read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise ScanError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise ScanError(f"{path} is not UTF-8: save it in that encoding") from None


def load_settings() -> Options:
    """From the nearest pyproject.toml, looking no higher than the repository's root."""
    try:
        folder = os.getcwd()
    except OSError:
        raise ScanError("the working directory no longer exists") from None
    while not os.path.isfile(path := os.path.join(folder, "pyproject.toml")):
        if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
            return Options()
        folder = os.path.dirname(folder)
    text = read_text(path)
    if "abiscan" not in text.lower():
        return Options()
    table = _table(path, text)
    for key, value in table.items():
        if key not in _KINDS:
            raise ScanError(
                f"{path}: [tool.abiscan] has no key `{key}`; did you mean `{nearest(key.lower(), _KINDS)}`?"
            )
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if not isinstance(value, _KINDS[key]) or not all(isinstance(item, str) for item in items):
            raise ScanError(f"{path}: `{key}` in [tool.abiscan] must be {_EXPECTED[_KINDS[key]]}")

    def beside(name: str) -> str:
        """Paths start at the file. Anything else, such as `docker:app` or `python3`, stays as it is."""
        joined = os.path.join(folder, os.path.expanduser(name))
        return joined if os.path.lexists(joined) else name

    return Options(
        tuple(map(beside, table.get("targets", ()))),
        beside(table["python"]) if "python" in table else None,
        table.get("env", {}),
        table.get("platform"),
        tuple(table.get("ignore", ())),
        os.path.join(folder, table["baseline"]) if "baseline" in table else None,
        table.get("strict", False),
    )


def _table(path: str, text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ScanError(f"{path} is not valid TOML: {error}") from None
    tools = document.get("tool")
    table = tools.get("abiscan", {}) if isinstance(tools, dict) else {}
    near_misses = [name for name in document if name.lower() == "abiscan"]
    near_misses += [
        f"{outer}.{name}"
        for outer, inner in document.items()
        if outer.lower() in ("tool", "tools") and isinstance(inner, dict)
        for name in inner
        if name.lower() == "abiscan" and (outer, name) != ("tool", "abiscan")
    ]
    if near_misses or not isinstance(table, dict):
        raise ScanError(f"{path}: abiscan's settings go in a table named [tool.abiscan]")
    return table
