"""How one module, distribution, file, soname, version or symbol resolves."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from abiscan.data.driver import driver_symbols
from abiscan.data.packages import STANDARD_IMPORTS
from abiscan.diagnosis.demangle import demangle
from abiscan.diagnosis.lookup import Lookup, rule_of
from abiscan.diagnosis.signature import shorten
from abiscan.elf.toolchain import compilers
from abiscan.environment.distribution import normalise
from abiscan.errors import ScanError
from abiscan.loader.binding import show
from abiscan.loader.library import Library
from abiscan.loader.objects import Fault, Load, Loaded, LoaderFault
from abiscan.loader.search import Found
from abiscan.python.results import Outcome, Verdict
from abiscan.scanner.result import Scan
from abiscan.scanner.run import outcome_of_file
from abiscan.wording import basename, counted, listed

_MOST_LISTED = 25
_DEEPEST_INDENT = 400


class Answer(NamedTuple):
    lines: list[str]
    fails: bool


def answer(scan: Scan, name: str) -> Answer:
    """Answer for any name as a finding prints it."""
    lookup = Lookup(scan)
    name = name.strip().strip("`").removeprefix("import ")
    kinds: tuple[Callable[[Lookup, str], Answer | None], ...] = (
        _module_or_file,
        _distribution,
        _soname,
        _version,
        _symbol,
        _without_native_code,
    )
    for kind in kinds:
        if found := kind(lookup, name):
            return found
    python = lookup.installation.interpreter.path
    message = (
        f"{name}: no module, distribution, file, library, version or symbol of that name is in {python}'s environment"
    )
    if near := _near_names(lookup, name):
        message += f"; did you mean {' or '.join(f'`{each}`' for each in near)}?"
    raise ScanError(message)


def _near_names(lookup: Lookup, name: str) -> list[str]:
    from difflib import get_close_matches

    known = {*lookup.catalogue.by_name, *lookup.scan.modules, *(each.package for each in _outcomes(lookup))}
    for loaded in _in_use(lookup).values():
        known.update(loaded.dependencies, (need.name for need in loaded.library.elf.versions.needs))
    known.update(show(symbol) for fault in _faults(lookup) for symbol, _ in fault.symbols)
    by_lower = {each.lower(): each for each in sorted(known)}
    # A module's last part, or a soname without its number, is nearer than its spelling suggests.
    parts = [each for each in by_lower if name.lower() in (each.rpartition(".")[2], each.partition(".")[0])]
    near = dict.fromkeys([*parts[:3], *get_close_matches(name.lower(), by_lower, cutoff=0.75)])
    return [by_lower[each] for each in near][:3]


def _outcomes(lookup: Lookup) -> list[Outcome]:
    """List every file that was tried, and the source files that ask for something in vain."""
    return list(dict.fromkeys([*lookup.scan.outcomes.values(), *lookup.scan.reported]))


def _faults(lookup: Lookup) -> list[Fault]:
    failures = [*(each.faults for each in _outcomes(lookup)), *(each.faults for each in lookup.scan.conflicts)]
    return [fault for faults in failures for fault in faults]


def _in_use(lookup: Lookup) -> dict[Library, Loaded]:
    loads = [lookup.runtime.process.startup, *(each.load for each in _outcomes(lookup) if each.load)]
    return {loaded.library: loaded for load in reversed(loads) for loaded in load.scope}


def _module_or_file(lookup: Lookup, name: str) -> Answer | None:
    if name in lookup.scan.modules:
        return _trees(lookup, name, [lookup.scan.modules[name]])
    if "/" in name:
        return _trees(lookup, name, _at_path(lookup, name))
    outcomes = _outcomes(lookup)
    found = [each for each in outcomes if each.is_entry_point and _is_reached_by(each, name, lookup)]
    if not found and not (name.startswith("lib") and ".so" in name):  # that is answered as a soname
        found = [each for each in outcomes if name in (basename(each.path), each.stem)]
    return _trees(lookup, name, found)


def _is_reached_by(outcome: Outcome, name: str, lookup: Lookup) -> bool:
    """Whether a file lies in the package of that name, or the import of that name asks for it."""
    if name == outcome.breaks or f"{outcome.module or outcome.package}.".startswith(f"{name}."):
        return True
    if outcome.is_stand_in:
        is_wrapper = lookup.short(outcome.path) == f"{name.replace('.', '/')}.py"
        return is_wrapper or any(fault.name == name for fault in outcome.faults)
    return outcome.module is not None and outcome.module == STANDARD_IMPORTS.get(name)


def _at_path(lookup: Lookup, name: str) -> list[Outcome]:
    absolute = lookup.catalogue.tidy(lookup.installation.system.absolute(name))
    if known := [each for each in _outcomes(lookup) if each.path == absolute or each.path.endswith(f"/{name}")]:
        return known[:1]
    paths = [*(f"{entry}/{name}" for entry in lookup.installation.path.entries), absolute]
    paths += [file.path for file in lookup.inventory.files if file.path.endswith(f"/{name}")]
    path = next(filter(lookup.root.kind, paths), None)
    if path is None or path.endswith(".py"):
        return []
    if lookup.root.is_dir(path):
        return [each for each in _outcomes(lookup) if each.path.startswith(f"{path.rstrip('/')}/")]
    return [outcome_of_file(lookup.runtime, path)]


def _distribution(lookup: Lookup, name: str) -> Answer | None:
    """Findings print a distribution or a conda package with its version."""
    project = re.split(r" |==", name)[0]
    found = [each for each in _outcomes(lookup) if each.distribution.name == normalise(project)]
    found = [each for each in found if each.is_entry_point or each.faults] or found
    if found:
        return _trees(lookup, project, found)
    conda = lookup.catalogue.conda.package(project) if lookup.catalogue.conda else None
    paths = [path for path, owners in lookup.catalogue.claims.items() if owners[-1].name == normalise(project)]
    paths = paths or [path for path in (conda.files if conda else ()) if re.search(r"\.so(\.|$)", path)]
    if not paths:
        return None
    return Answer([name, *_section("offers", sorted(map(lookup.short, paths)))], fails=False)


def _without_native_code(lookup: Lookup, name: str) -> Answer | None:
    """Answer for a package or source file that exists, and in which the scan found nothing to load."""
    spec = lookup.runtime.finder.find(name) if all(map(str.isidentifier, name.split("."))) else None
    distribution = lookup.catalogue.by_name.get(normalise(name.partition(" ")[0]))
    gaps = [
        f"{lookup.short(gap.path)}: {gap.reason}"
        for gap in lookup.scan.gaps
        if name in (gap.path, lookup.short(gap.path)) or (distribution and lookup.owner(gap.path) is distribution)
    ]
    if gaps:
        return Answer([f"{name} is undecided", *_section("not followed", gaps)], fails=False)
    if spec or distribution:
        return Answer([f"{name} has no native file of its own"], fails=False)
    return None


def _trees(lookup: Lookup, name: str, outcomes: list[Outcome]) -> Answer | None:
    """Show the most telling file in full, and list the others."""
    if not outcomes:
        return None
    first, *others = sorted(outcomes, key=lambda each: (not each.breaks, not each.faults, not each.opened, each.path))
    lines = list(_tree(lookup, first))
    if others:
        names = [_marked(each.module or lookup.short(each.path), "(fails)", bool(each.faults)) for each in others]
        lines += ["", *_section(f"also in {name}", names)]
    return Answer(lines, fails=first.loads is False)


def _tree(lookup: Lookup, outcome: Outcome) -> Iterator[str]:
    verdict = {True: "loads", False: "fails", None: "is undecided"}[outcome.loads]
    if outcome.framework:
        verdict += f" after `import {outcome.framework}`"
    yield f"{outcome.module or basename(outcome.path)} {verdict}"
    yield f"{lookup.short(outcome.path)}  ({outcome.distribution})"
    if outcome.load and outcome.load.scope:
        file = outcome.load.scope[0]
        yield from _branches(lookup, outcome.load, file, "", {file})
        yield from (f"built with {each}" for each in compilers(file.library.elf.layout.blob)[-2:])
    if outcome.faults:
        yield from ("", f"the error: {outcome.faults[0].message}")
    elif outcome.gap:
        yield from ("", outcome.gap.reason)
    elif outcome.verdict is Verdict.BLOCKED:
        yield from ("", f"the file is sound, but `import {outcome.package}` fails before it")
    symbols = [show(symbol) for fault in outcome.faults for symbol, _ in fault.symbols]
    yield from _section("undefined", list(demangle(symbols).values()))


def _branches(lookup: Lookup, load: Load, user: Loaded, indent: str, seen: set[Loaded]) -> Iterator[str]:
    """Show each library once, under the object that brought it in."""
    children = [
        (name, child)
        for name, child in user.dependencies.items()
        if child is None or (child not in seen and (child.requester is user or child.library not in load.new))
    ]
    seen.update(child for _, child in children if child)
    for number, (name, child) in enumerate(children, 1):
        fork, inner = ("└── ", "    ") if number == len(children) else ("├── ", "│   ")
        if child is None:
            fault = next((each for each in load.faults if each.name == name and each.user is user), None)
            if fault:
                yield f"{indent}{fork}{name}  NOT LOADED"
                yield from (f"{indent}{inner}{line}" for line in _attempts(lookup, fault))
            else:
                yield f"{indent}{fork}{name}  " + ("[the GPU driver's]" if driver_symbols(name) else "[optional]")
            continue
        is_from_start_up = child.library in lookup.runtime.process.objects
        rule = "loaded at start-up" if is_from_start_up else rule_of(child)
        if not is_from_start_up and child.library not in load.new:
            rule += ", earlier"
        yield f"{indent}{fork}{name} => {lookup.short(child.path)}  [{rule}]"
        lacking = [each.version for each in load.faults if each.kind is LoaderFault.VERSION and each.provider is child]
        yield from (f"{indent}{inner}LACKS version {version}" for version in dict.fromkeys(lacking))
        if not is_from_start_up and len(indent) < _DEEPEST_INDENT:
            yield from _branches(lookup, load, child, indent + inner, seen)


def _attempts(lookup: Lookup, fault: Fault) -> Iterator[str]:
    for place, path, refusal in fault.attempts:
        rule = f"{place.rule} of {basename(place.owner)}" if place.owner else place.rule
        yield f"tried {lookup.short(path)}  [{rule}]: {refusal.reason}"
    if not lookup.linker.libc.musl and not fault.path and not lookup.linker.search.cache.lookup(fault.name):
        yield "ld.so.cache has no entry for it"


def _section(title: str, lines: list[str]) -> list[str]:
    if len(lines) > _MOST_LISTED + 1:
        lines = [*lines[:_MOST_LISTED], f"and {len(lines) - _MOST_LISTED} more"]
    return [f"{title}:", *(f"  {line}" for line in lines)] if lines else []


def _marked(line: str, mark: str, applies: bool) -> str:
    return f"{line}  {mark}" if applies else line


def _label(lookup: Lookup, path: str) -> str:
    return f"{lookup.short(path)}  ({owner})" if (owner := lookup.describe(path)) else lookup.short(path)


def _soname(lookup: Lookup, name: str) -> Answer | None:
    if ".so" not in name:
        return None
    offers = list(dict.fromkeys(_label(lookup, path) for path in lookup.copies(name)))
    needs, tried, is_lacked = [], list[str](), False
    for user in _in_use(lookup).values():
        if name not in user.dependencies:
            continue
        if child := user.dependencies[name]:
            needs.append(f"{lookup.short(user.path)} => {lookup.short(child.path)}  [{rule_of(child)}]")
        elif driver_symbols(name):
            needs.append(f"{lookup.short(user.path)} => the GPU driver's")
        else:
            needs.append(f"{lookup.short(user.path)} => NOT FOUND")
            if not is_lacked and not isinstance(found := lookup.linker.search.find(name, user), Found):
                tried = list(_attempts(lookup, Fault(LoaderFault.MISSING_LIBRARY, "", name, attempts=found)))
                is_lacked = True
    if not offers and not needs:  # a file that is there but is not loadable, or is on record and gone
        return _trees(lookup, name, [each for each in _outcomes(lookup) if basename(each.path) == name])
    lines = _section("offered by", offers or ["nothing"]) + _section("needed by", sorted(needs) or ["nothing"])
    return Answer([name, *lines, *_section("for the first that lacks it", tried)], fails=is_lacked)


def _version(lookup: Lookup, name: str) -> Answer | None:
    """Answer for a symbol version, such as GLIBC_2.38."""
    name = name.removeprefix("up to ").partition(" of ")[0]
    in_use = _in_use(lookup)
    failing = {fault.user.library for fault in _faults(lookup) if fault.user and fault.version == name}
    needs, sonames = [], set()
    for library, loaded in in_use.items():
        if asked := [need.library for need in library.elf.versions.needs if need.name == name]:
            sonames.update(asked)
            needs.append((library not in failing, f"{_label(lookup, loaded.path)}, of {listed(asked)}"))
    paths = [*(loaded.path for loaded in in_use.values()), *(path for each in sonames for path in lookup.copies(each))]
    offers: dict[Library, str] = {}
    for path in paths:
        found = lookup.linker.shelf.get(path)
        if isinstance(found, Library) and name in (found.elf.versions.defined or ()):
            offers.setdefault(found, _label(lookup, path))
    if not offers and not needs:
        return None
    lines = _section("offered by", list(offers.values()) or ["nothing"])
    lines += _section("needed by", [_marked(line, "NOT FOUND", not is_met) for is_met, line in sorted(needs)])
    return Answer([name, *lines], fails=bool(failing))


def _symbol(lookup: Lookup, name: str) -> Answer | None:
    """Answer for a name as the loader has it, or for a C++ name, which stands for all of its overloads."""
    name = re.split(r", version |@", name)[0]
    undefined = {
        (fault.user.library if fault.user else None, symbol) for fault in _faults(lookup) for symbol, _ in fault.symbols
    }
    printed = _printed_as(name, {symbol for _, symbol in undefined})
    start = _mangled_start(name)
    plain = name.encode("utf-8", "replace")
    words = {plain, *printed, *filter(None, [start])} - {b""}

    def matches(symbol: bytes) -> bool:
        if symbol == plain or symbol in printed:
            return True
        return bool(start) and symbol.startswith(b"_Z") and symbol[2:].lstrip(b"NKVRO").startswith(start)

    offers: dict[bytes, list[str]] = {}
    needs: dict[bytes, list[str]] = {}
    for library, loaded in _in_use(lookup).items():
        exports = {symbol for word in words for symbol, _ in library.elf.symbols.exports(word)}
        for symbol in filter(matches, exports):
            offers.setdefault(symbol, []).append(_label(lookup, loaded.path))
        for symbol in filter(matches, {symbol for symbol, _ in library.elf.required}):
            line = _marked(_label(lookup, loaded.path), "UNDEFINED", (library, symbol) in undefined)
            needs.setdefault(symbol, []).append(line)
    for outcome in _outcomes(lookup):  # those that look a symbol up through ctypes
        for symbol in filter(matches, (each for f in outcome.faults if f.user is None for each, _ in f.symbols)):
            needs.setdefault(symbol, []).append(f"{_label(lookup, outcome.path)}  UNDEFINED")

    failing = {symbol for _, symbol in undefined if symbol in needs}
    symbols = sorted({*offers, *needs}, key=lambda symbol: (symbol not in failing, symbol))
    shown = symbols if len(symbols) <= _MOST_LISTED + 1 else symbols[:_MOST_LISTED]
    readable, lines = demangle(map(show, shown)), list[str]()
    for symbol in shown:
        lines += ["", *dict.fromkeys([readable[show(symbol)], show(symbol)])]
        lines += _section("offered by", offers.get(symbol) or ["nothing"])
        lines += _section("needed by", sorted(needs.get(symbol, ())))
    if len(shown) < len(symbols):
        lines += ["", f"and {counted(len(symbols) - len(shown), 'more overload')}"]
    return Answer(lines[1:], fails=bool(failing)) if symbols else None


def _printed_as(name: str, symbols: set[bytes]) -> set[bytes]:
    """Select the symbols that a finding would print as `name`, which it may have cut short."""
    if not re.search(r"[ (<]|\.\.\.", name):
        return set()
    readable, start = demangle(map(show, symbols)), name.partition("...")[0]
    forms = {symbol: (readable[show(symbol)], shorten(readable[show(symbol)])) for symbol in symbols}
    return {symbol for symbol in symbols if start and any(form.startswith(start) for form in forms[symbol])}


def _mangled_start(name: str) -> bytes:
    """Mangle the qualified name of a C++ function, which is how all of its overloads begin."""
    if "::" not in name and "(" not in name:
        return b""
    parts = re.sub(r"\[abi:\w+\]", "", name).partition("(")[0].split("::")
    mangled = ("St" if part == "std" else f"{len(part)}{part}" for part in parts)
    return "".join(mangled).encode("utf-8", "replace")
