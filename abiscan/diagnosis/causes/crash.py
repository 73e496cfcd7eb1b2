"""Compiled code that kills the process with a signal."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.logged import Logged
from abiscan.remedy.actions import Action, Manual, Rebuild, Reinstall, Upgrade
from abiscan.remedy.package import Package

_FIND_THE_PACKAGE = Manual("run it again with PYTHONFAULTHANDLER=1, and explain that log to learn the package")
# By the start of faulthandler's name for each.
_SIGNALS = {"Segmentation": "SIGSEGV", "Aborted": "SIGABRT", "Bus": "SIGBUS", "Floating": "SIGFPE"}


@dataclass(frozen=True)
class IllegalInstruction(Cause):
    user: Package | None

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        if logged.first.file:  # the loader refused it before it ran
            return None
        return cls(logged.user if logged.first.package else None)

    def words(self) -> Words:
        return Words(
            f"{self.user or 'compiled code'} uses an instruction that this processor lacks",
            "it was compiled for instructions, such as AVX or AVX2, that an older processor, a virtual machine or an "
            "emulator does not offer",
        )

    def actions(self) -> Sequence[Action]:
        user = self.user or Package("the package")
        actions: list[Action] = [
            Manual(f"install a build of {user} for older processors, if its project has one"),
            Rebuild(user, "this processor"),
            Manual("in a virtual machine, pass the host's processor through; in a container, use a native image"),
        ]
        return actions if self.user else [_FIND_THE_PACKAGE, *actions]


@dataclass(frozen=True)
class Crash(Cause):
    user: Package | None
    signal: str
    in_import: bool
    tool: str = ""  # that gave up on purpose
    earlier: str = ""  # the package after whose import it crashes, where that is known

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        first = logged.first
        signal = next((name for start, name in _SIGNALS.items() if first.name.startswith(start)), first.name)
        return cls(logged.user if first.package else None, signal, first.in_import, first.tool, first.provider)

    def words(self) -> Words:
        summary = f"compiled code died of {self.signal}"
        if self.earlier:
            explanation = f"it crashes once {self.earlier} is imported, so the two most likely bring one library twice"
        elif self.tool:
            explanation = (
                f"{self.tool} gave up, and its release builds do not say why. During an import, the usual reason is "
                "a type that two modules register, or that none does"
            )
        elif self.signal == "SIGBUS":
            explanation = "a file that was mapped into memory is cut short or was replaced, or /dev/shm is full"
        elif self.in_import:
            explanation = (
                "a module crashed as it started. The usual reasons are a library of another release than it was "
                "built for, and a clash with a package that was imported before it"
            )
        else:
            explanation = (
                "the trace shows only the Python code that called it. That may be a bug in the compiled code, or a "
                "library of another release than it was built for"
            )
        return Words(summary, explanation)

    def actions(self) -> Sequence[Action]:
        user = self.user
        scan = Manual("scan the environment for packages that do not match", ("abiscan",))
        if user is None:
            return [scan]
        if self.earlier:
            return [Manual(f"import {user} before {self.earlier}, or use them in separate processes"), Upgrade((user,))]
        if not self.in_import:
            return [scan, Upgrade((user,))]
        if self.signal == "SIGBUS":
            return [Reinstall((user,), fresh=True), scan]
        return [scan, Manual(f"import {user} before any other package, to see whether two clash"), Upgrade((user,))]
