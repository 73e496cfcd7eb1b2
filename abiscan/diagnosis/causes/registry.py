"""Two modules that disagree over a registry which the whole process shares."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.logged import Logged
from abiscan.model import Evidence
from abiscan.remedy.actions import Action, Manual, Rebuild, Upgrade
from abiscan.remedy.package import Package

_HOW = {
    "type": "{tool} keeps one registry of C++ types for all the modules of a process, and both bind this type",
    "file": "both have the code generated from this file, and share one libprotobuf, which accepts each file once",
    "definition": "both have Python code generated from it, and protobuf's default pool accepts each name once",
    "option": "both have a copy of LLVM's code, and the loader binds the two to one table of options",
    "namespace": "both define operators in this namespace, and torch accepts one definition",
}


@dataclass(frozen=True)
class RegisteredTwice(Cause):
    user: Package | None  # the second to register it
    other: str  # the first; a log alone does not say
    tool: str
    kind: str
    name: str

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        first = logged.first
        return cls(logged.user if first.package else None, first.provider, first.tool, first.kind, first.name)

    def words(self) -> Words:
        both = (
            f"{self.user} and {self.other or 'a module that was loaded before it'} both" if self.user else "two modules"
        )
        explanation = _HOW[self.kind].format(tool=self.tool)
        if not self.other:
            explanation += ". The first may be another package, or a second copy of the same one"
        return Words(f"{both} register the {self.kind} {self.name} with {self.tool}", explanation)

    def actions(self) -> Sequence[Action]:
        packages = tuple(filter(None, [self.user, Package(self.other) if self.other else None]))
        actions: list[Action] = [Upgrade(packages)] if packages else []
        actions.append(Manual("use the two in separate processes, or remove the one that you do not need"))
        if self.tool == "pybind11":
            actions.append(Manual("in a module of your own, bind the type with py::module_local()"))
        if self.kind == "file":
            actions.append(Manual("in code of your own, put the generated code in one library that both link to"))
        return actions


@dataclass(frozen=True)
class UnknownType(Cause):
    user: Package
    other: str  # the package that binds the type; a log alone does not say
    tool: str
    needed: str  # the C++ type; pybind11 does not always say
    derived: str

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        first = logged.first
        return cls(logged.user, first.provider, first.tool, needed=first.expected, derived=first.name)

    def words(self) -> Words:
        owner = f" of {self.other}" if self.other else ""
        return Words(
            f"{self.user} builds on a C++ type{owner} that {self.tool} does not know",
            f"{self.other or 'the module that binds it'} was not imported first, or keeps its types in another "
            f"registry: modules share one only if they were built with like releases of {self.tool} and the compiler",
            [Evidence("needs", self.needed, self.derived and f"the base of {self.derived}")] if self.needed else [],
        )

    def actions(self) -> Sequence[Action]:
        other = self.other or "the package that binds the type"
        return [
            Manual(f"install releases of {self.user} and {other} that were built together, from one source"),
            Manual(f"import {other} first"),
            Rebuild(self.user, f"the {self.tool} and compiler of {other}"),
        ]
