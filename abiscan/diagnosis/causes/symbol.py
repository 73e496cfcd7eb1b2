"""A symbol that no library of the file was ever meant to supply: Python's, or one that it was not linked to."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from abiscan.data.suppliers import COMPILER_RUNTIMES, stem
from abiscan.data.usual_answers import PYTHON_2_API
from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.logged import Logged
from abiscan.diagnosis.lookup import Copy, Lookup
from abiscan.diagnosis.problems import Problem
from abiscan.diagnosis.trials import asker_of, better_copy, logged_holder
from abiscan.loader.binding import show
from abiscan.loader.library import Library
from abiscan.model import Evidence
from abiscan.remedy.actions import Action, Manual, Rebuild, Reinstall, SetVariable, Upgrade
from abiscan.remedy.package import Package

_PYTHON_API = re.compile(r"_?Py[A-Z_]")
_FINITE_MATH = re.compile(r"__\w+_finite")  # what -ffast-math called until glibc 2.31
_MOST_NEARBY = 200


@dataclass(frozen=True)
class OtherPython(Cause):
    user: Package
    symbol: str
    python: str = ""  # a log may not say
    wheel_python: str = ""  # the oldest that its wheel is for, if that is not this one
    library: Copy | None = None  # the file that uses the symbol, if no distribution installed it

    @classmethod
    def from_scan(cls, problem: Problem, lookup: Lookup) -> Cause | None:
        symbol, asker, user = show(problem.fault.symbols[0][0]), problem.fault.user, problem.user(lookup)
        if not _PYTHON_API.match(symbol):
            return None
        python = lookup.runtime.platform.python or ""
        if asker and asker in problem.scope[1:]:
            if better_copy(asker, problem, lookup):
                return None
            if lookup.owner(asker.path) is None:
                return cls(lookup.package(user), symbol, python, library=lookup.picked(asker))
        minors = [int(found[1]) for tag, _, _ in user.tags if (found := re.fullmatch(r"cp3(\d{1,3})", tag))]
        is_for_newer = minors and min(minors) > lookup.installation.interpreter.version[1]
        return cls(lookup.package(user), symbol, python, wheel_python=f"3.{min(minors)}" if is_for_newer else "")

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        first = logged.first
        if not _PYTHON_API.match(first.symbol):
            return None
        is_outside = logged_holder(first.file, logged).is_outside
        python = "{}.{}".format(*logged.python) if logged.python else ""
        return cls(logged.user, first.symbol, python, library=Copy(first.file, first.file) if is_outside else None)

    @property
    def _this_python(self) -> str:
        return f"Python {self.python}" if self.python else "this Python"

    def words(self) -> Words:
        python = self._this_python
        if self.library:
            return Words(
                f"{self.library.name} was built for another Python",
                f"that copy is not {self.user.name}'s own, and {python} does not export {self.symbol}",
                [self.library.shown_as("picked"), *self.library.history],
            )
        if PYTHON_2_API.match(self.symbol):
            return Words(f"{self.user} was written for Python 2", f"no Python 3 has {self.symbol}")
        if self.wheel_python:
            explanation = f"its wheel is for Python {self.wheel_python} and later, and {python} has no {self.symbol}"
            return Words(f"{self.user} was built for a newer Python", explanation)
        return Words(
            f"{self.user} uses a part of the C API that {python} lacks", f"{python} does not export {self.symbol}"
        )

    def actions(self) -> Sequence[Action]:
        user, python = self.user, self._this_python
        if self.library:
            install = Manual(f"install a {self.library.name} that was built for {python}")
            return [install] if self.library.rule else [SetVariable("LD_LIBRARY_PATH"), install]
        if PYTHON_2_API.match(self.symbol):  # building the same source again would change nothing
            return [Upgrade((user,), suits="Python 3"), Manual(f"port {user.name} to Python 3, or use a successor")]
        if self.wheel_python:
            return [Reinstall((user,))]
        by_hand = Manual(
            f"use a Python that {user} supports, or regenerate its C sources with a current Cython and rebuild it"
        )
        if user.from_index:
            return [Upgrade((user,), suits=python), by_hand]
        return [by_hand] if user.version else [Reinstall((user,)), Upgrade((user,), suits=python), by_hand]


@dataclass(frozen=True)
class HiddenVersion(Cause):
    """A library keeps the symbol only for files that name its old version, and this file was never linked to it."""

    user: Package
    symbol: str
    soname: str
    version: str = ""

    @classmethod
    def from_scan(cls, problem: Problem, lookup: Lookup) -> Cause | None:
        name, asked = problem.fault.symbols[0]
        if asked is not None or problem.twin or problem.fault.user is None:
            return None
        libraries = [each.library for each in [*lookup.runtime.process.startup.scope, *problem.scope]]
        libraries += [library for _, library in _libraries(lookup.copies("libm.so.6"), lookup)]
        for library in dict.fromkeys(libraries):
            if not library.elf.versions.defined or lookup.linker.binder.supplied(library, [(name, None)]):
                continue
            for offered, version in library.elf.symbols.exports(name):
                if offered == name and version and library.elf.soname:
                    return cls(asker_of(problem, lookup), show(name), library.elf.soname, version)
        return None

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        symbol = logged.first.symbol
        return (
            cls(logged_holder(logged.first.file, logged), symbol, "libm.so.6")
            if _FINITE_MATH.fullmatch(symbol)
            else None
        )

    def words(self) -> Words:
        keeper = "from glibc 2.31 libm" if _FINITE_MATH.fullmatch(self.symbol) else f"this {self.soname}"
        evidence = [Evidence("has", f"{self.symbol}@{self.version}", f"hidden, in {self.soname}")]
        return Words(
            f"{self.user} was never linked to {self.soname}",
            f"it asks for {self.symbol} without a version, and {keeper} keeps that name only for files that "
            "ask for its old version",
            evidence if self.version else [],
        )

    def actions(self) -> Sequence[Action]:
        rebuild = Rebuild(self.user, f"this system's {self.soname}")
        return [Upgrade((self.user,)), rebuild] if self.user.from_index else [rebuild]

    def libraries(self) -> Sequence[str]:
        return [self.soname]


@dataclass(frozen=True)
class NotLinked(Cause):
    user: Package
    definer: Copy

    @classmethod
    def from_scan(cls, problem: Problem, lookup: Lookup) -> Cause | None:
        if problem.provider:
            return None
        user, references = problem.user(lookup), problem.fault.symbols[:1]
        folders = {f"/{top}{end}" for top in user.top_levels for end in ("/", ".libs/")}
        nearby = [file.path for file in lookup.inventory.files if any(folder in file.path for folder in folders)]
        # A C library's symbols usually start with its name, as numa_available does.
        prefix = re.match(r"_*([A-Za-z][a-z\d]*)", show(references[0][0]))
        names = [f"lib{prefix[1].lower()}"] if prefix else []
        usual = [path for name in [*names, *COMPILER_RUNTIMES] for path in lookup.on_disk(name)]
        usual.sort(key=lambda path: (not lookup.is_system(path), path.endswith(".so")))
        linked = {stem(each.name) for each in problem.scope}
        for path, library in _libraries([*nearby[:_MOST_NEARBY], *usual], lookup):
            if stem(path) not in linked and lookup.linker.binder.supplied(library, references):
                return cls(asker_of(problem, lookup), lookup.copy(path))
        return None

    def words(self) -> Words:
        name = self.definer.name
        return Words(
            f"{self.user} was never linked to {name}",
            f"{name} defines the symbol, but nothing brings it into this file's scope",
            [Evidence("has", self.definer.short, "not in scope")],
        )

    def actions(self) -> Sequence[Action]:
        return [
            SetVariable("LD_PRELOAD", add=(self.definer.path,)),
            Manual(f"rebuild {self.user.name} so that it links {self.definer.name}"),
        ]

    def libraries(self) -> Sequence[str]:
        return [self.definer.name]


def _libraries(paths: Iterable[str], lookup: Lookup) -> Iterator[tuple[str, Library]]:
    for path in paths:
        if isinstance(library := lookup.linker.shelf.get(path), Library):
            yield path, library


@dataclass(frozen=True)
class NothingDefines(Cause):
    user: Package
    symbol: str

    @classmethod
    def from_scan(cls, problem: Problem, lookup: Lookup) -> Cause | None:
        return cls(asker_of(problem, lookup), show(problem.fault.symbols[0][0]))

    def words(self) -> Words:
        symbol = "a C++ symbol that it uses" if self.symbol.startswith("_Z") else self.symbol
        return Words(
            f"nothing defines {symbol}",
            "none of the libraries in its scope has the symbol: it was built against other ones, or was never linked "
            "to the one that has it",
        )

    def actions(self) -> Sequence[Action]:
        rebuild = Rebuild(self.user, "the installed libraries")
        return [Upgrade((self.user,)), rebuild] if self.user.from_index and not self.user.built_here else [rebuild]
