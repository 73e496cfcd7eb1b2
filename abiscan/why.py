"""How one module, file, soname or symbol resolves."""

from collections.abc import Iterator
from typing import NamedTuple

from abiscan.data.driver import driver_symbols
from abiscan.diagnosis.demangle import demangle
from abiscan.diagnosis.scene import Scene, rule_of
from abiscan.elf.toolchain import compilers
from abiscan.environment.installation import Installation, Selection
from abiscan.errors import ScanError
from abiscan.loader.binding import show
from abiscan.loader.library import Library
from abiscan.loader.objects import Fault, Load, Loaded, LoaderFault
from abiscan.loader.search import Found
from abiscan.python.results import Outcome, Verdict
from abiscan.python.runtime import Runtime
from abiscan.scanner.run import outcome_of_file, scan_environment
from abiscan.wording import basename, counted

_MOST_LISTED = 25


class Answer(NamedTuple):
    lines: list[str]
    fails: bool


def answer(selection: Selection, name: str) -> Answer:
    scene = Scene(scan_environment(Runtime(Installation(selection))))
    if entries := _entries(scene, name):
        lines = [line for entry in entries[:1] for line in _tree(scene, entry)]
        if len(entries) > 1:
            others = [
                f"{entry.module or scene.short(entry.path)}{'  (fails)' * bool(entry.faults)}" for entry in entries[1:]
            ]
            lines += ["", *_section(f"also in {name}", others)]
        return Answer(lines, entries[0].loads is False)
    found = _soname(scene, name) if ".so" in name else _symbol(scene, name)
    if not found.lines:
        raise ScanError(
            f"{name}: no module, file, library or symbol of that name is in {selection.python}'s environment"
        )
    return found


def _entries(scene: Scene, name: str) -> list[Outcome]:
    if name in scene.scan.modules:
        return [scene.scan.modules[name]]
    if "/" in name:
        paths = [file.path for file in scene.inventory.files if file.path.endswith(f"/{name}")]
        path = next(iter(paths), scene.catalogue.tidy(scene.runtime.installation.system.absolute(name)))
        if path in scene.scan.outcomes:
            return [scene.scan.outcomes[path]]
        return [outcome_of_file(scene.runtime, path)] if scene.root.kind(path) else []
    inside = [
        e
        for e in scene.scan.outcomes.values()
        if f"{e.module or e.package}.".startswith(f"{name}.") and e.is_entry_point
    ]
    inside = inside or [
        entry for entry in scene.scan.outcomes.values() if basename(entry.path) == name and not name.startswith("lib")
    ]
    return sorted(inside, key=lambda entry: (not entry.breaks, not entry.opened, not entry.faults, entry.path))


def _tree(scene: Scene, entry: Outcome) -> Iterator[str]:
    verdict = {True: "loads", False: "fails", None: "is undecided"}[entry.loads]
    yield f"{entry.module or basename(entry.path)} {verdict}" + f" after `import {entry.framework}`" * bool(
        entry.framework
    )
    yield f"{scene.short(entry.path)}  ({entry.distribution})"
    if entry.load and entry.load.scope:
        yield from _branches(scene, entry.load, entry.load.scope[0], "", {entry.load.scope[0]})
        yield from (f"built with {each}" for each in compilers(entry.load.scope[0].library.elf.layout.blob)[-2:])
    if entry.faults:
        yield from ("", f"the error: {entry.faults[0].message}")
    elif entry.verdict is Verdict.BLOCKED or entry.gap:
        yield from (
            "",
            entry.gap.reason if entry.gap else f"the file is sound, but `import {entry.package}` fails before it",
        )
    symbols = [show(symbol) for fault in entry.faults for symbol, _ in fault.symbols]
    yield from _section("undefined", list(demangle(symbols).values()))


def _branches(scene: Scene, load: Load, user: Loaded, indent: str, seen: set[Loaded]) -> Iterator[str]:
    """Each library once, under the object that brought it in."""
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
            yield f"{indent}{fork}{name}  " + (
                "NOT LOADED" if fault else "[the GPU driver's]" if driver_symbols(name) else "[optional]"
            )
            yield from (f"{indent}{inner}{line}" for line in (_attempts(scene, fault) if fault else ()))
            continue
        rule = "loaded at start-up" if child.library in scene.runtime.process.objects else rule_of(child)
        rule += ", earlier" * (child.library not in load.new and child.library not in scene.runtime.process.objects)
        yield f"{indent}{fork}{name} => {scene.short(child.path)}  [{rule}]"
        lacking = dict.fromkeys(
            each.version for each in load.faults if each.kind is LoaderFault.VERSION and each.provider is child
        )
        yield from (f"{indent}{inner}LACKS version {version}" for version in lacking)
        if child.library not in scene.runtime.process.objects and len(indent) < 400:
            yield from _branches(scene, load, child, indent + inner, seen)


def _attempts(scene: Scene, fault: Fault) -> Iterator[str]:
    for place, path, refusal in fault.attempts:
        owner = f" of {basename(place.owner)}" * bool(place.owner)
        yield f"tried {scene.short(path)}  [{place.rule}{owner}]: {refusal.reason}"
    if not scene.linker.libc.musl and not fault.path and not scene.linker.search.cache.lookup(fault.name):
        yield "ld.so.cache has no entry for it"


def _section(title: str, lines: list[str]) -> list[str]:
    more = [f"  and {len(lines) - _MOST_LISTED} more"] * (len(lines) > _MOST_LISTED)
    return [f"{title}:", *(f"  {line}" for line in lines[:_MOST_LISTED]), *more] if lines else []


def _label(scene: Scene, path: str) -> str:
    return f"{scene.short(path)}  ({owner})" if (owner := scene.describe(path)) else scene.short(path)


def _in_use(scene: Scene) -> dict[Library, Loaded]:
    loads = [scene.runtime.process.startup, *(entry.load for entry in scene.scan.outcomes.values() if entry.load)]
    return {loaded.library: loaded for load in reversed(loads) for loaded in load.scope}


def _soname(scene: Scene, name: str) -> Answer:
    offers = dict.fromkeys(_label(scene, path) for path in scene.copies(name))
    needs, tried = [], list[str]()
    for user in _in_use(scene).values():
        if name in user.dependencies:
            child = user.dependencies[name]
            absent = "the GPU driver's" if driver_symbols(name) else "NOT FOUND"
            needs.append(
                f"{scene.short(user.path)} => "
                + (f"{scene.short(child.path)}  [{rule_of(child)}]" if child else absent)
            )
            if child is None and not tried and not isinstance(found := scene.linker.search.find(name, user), Found):
                tried = list(_attempts(scene, Fault(LoaderFault.MISSING_LIBRARY, "", name, attempts=found)))
    if not offers and not needs:
        return Answer([], False)
    lines = _section("offered by", list(offers) or ["nothing"]) + _section("needed by", sorted(needs) or ["nothing"])
    return Answer(
        [name, *lines, *_section("for the first that lacks it", tried)], bool(tried) and not driver_symbols(name)
    )


def _symbol(scene: Scene, name: str) -> Answer:
    """A name as the loader has it, or a qualified C++ name, which stands for all of its overloads."""
    parts = name.partition("(")[0].split("::")
    word = ("".join(f"{len(part)}{part}" for part in parts) if len(parts) > 1 else name).encode("utf-8", "replace")

    def matches(symbol: bytes) -> bool:
        return (
            symbol == word
            if len(parts) == 1
            else symbol.startswith(b"_ZN") and symbol[3:].lstrip(b"KVRO").startswith(word)
        )

    offers, needs = dict[str, list[str]](), dict[str, list[str]]()
    failing = {
        (fault.user.library, symbol)
        for e in scene.scan.outcomes.values()
        for fault in e.faults
        if fault.user
        for symbol, _ in fault.symbols
    }
    for library, loaded in _in_use(scene).items() if word else ():
        for symbol in dict.fromkeys(symbol for symbol, _ in library.elf.symbols.exports(word) if matches(symbol)):
            offers.setdefault(show(symbol), []).append(_label(scene, loaded.path))
        for symbol in {symbol for symbol, _ in library.elf.required if matches(symbol)}:
            needs.setdefault(show(symbol), []).append(
                _label(scene, loaded.path) + "  UNDEFINED" * ((library, symbol) in failing)
            )
    names, lines = demangle(sorted({*offers, *needs})), list[str]()
    for mangled, readable in list(names.items())[:_MOST_LISTED]:
        lines += [*[""] * bool(lines), *dict.fromkeys([readable, mangled])]
        lines += _section("offered by", offers.get(mangled) or ["nothing"])
        lines += _section("needed by", sorted(needs.get(mangled, ())))
    if len(names) > _MOST_LISTED:
        lines += ["", f"and {counted(len(names) - _MOST_LISTED, 'more overload')}"]
    return Answer(lines, any(line.endswith("  UNDEFINED") for line in lines))
