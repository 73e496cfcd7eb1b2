"""What only a real import shows: a hang, a signal, an error that no pattern knows, and a pair that fails together."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.model import Evidence
from abiscan.remedy.actions import Action, Manual, Rebuild, Reinstall, Upgrade
from abiscan.remedy.package import Package
from abiscan.wording import listed

_MEANINGS = {
    signal.SIGSEGV: "compiled code used memory that is not its own, as it does when built against other releases",
    signal.SIGABRT: "compiled code gave up, on a failed assertion or on an exception that nothing caught",
    signal.SIGBUS: "a mapped file is shorter than its headers say, or shared memory is full",
    signal.SIGFPE: "compiled code divided by zero",
    signal.SIGKILL: "something outside ended it, most often the kernel for want of memory",
}


def _other_builds(user: Package) -> list[Action]:
    upgrade: list[Action] = [Upgrade((user,))] if user.from_index else []
    return [*upgrade, Rebuild(user, "the installed packages")]


@dataclass(frozen=True)
class Killed(Cause):
    user: Package
    place: str  # the module or source file that was running
    number: int  # the signal's

    def words(self) -> Words:
        name = next((each.name for each in signal.Signals if each == self.number), f"signal {self.number}")
        meanings = (text for each, text in _MEANINGS.items() if each == self.number)
        return Words(f"{self.user} dies of {name} in {self.place}", next(meanings, "the signal ended the process"))

    def actions(self) -> Sequence[Action]:
        if self.number == signal.SIGKILL:
            return [Manual("run it again with more free memory")]
        if self.number == signal.SIGBUS:
            return [Reinstall((self.user,), fresh=True)]
        return _other_builds(self.user)


@dataclass(frozen=True)
class Hung(Cause):
    user: Package
    place: str
    seconds: float

    def words(self) -> Words:
        return Words(
            f"{self.user} was still in {self.place} after {self.seconds:g} s",
            "it waits for a lock, a device or the network, or it is only slow",
        )

    def actions(self) -> Sequence[Action]:
        return [Manual(f"if it is only slow, pass --import-timeout {self.seconds * 5:g}"), *_other_builds(self.user)]


@dataclass(frozen=True)
class Exited(Cause):
    user: Package
    place: str
    status: int

    def words(self) -> Words:
        return Words(
            f"{self.user} exits with status {self.status} in {self.place}",
            "it ends the process without an exception, so no `try` can catch it",
        )

    def actions(self) -> Sequence[Action]:
        return _other_builds(self.user)


@dataclass(frozen=True)
class RaisedAtStart(Cause):
    user: Package

    def words(self) -> Words:
        return Words(
            f"a compiled module of {self.user} raises as it starts",
            "the loader accepts the file, and its own start-up code then refuses what it finds",
        )

    def actions(self) -> Sequence[Action]:
        return _other_builds(self.user)


@dataclass(frozen=True)
class PythonsOwn(Cause):
    absent: str  # the module that was not found, if that is the failure

    def words(self) -> Words:
        if self.absent:
            return Words(f"there is no module {self.absent}", "it imports something that is not installed")
        return Words("its Python code raises", "nothing in the error points to compiled code")


@dataclass(frozen=True)
class FailTogether(Cause):
    victim: Package
    rivals: tuple[Package, ...]  # one, unless it takes several together
    known: Cause | None  # what the message itself says
    working_order: tuple[str, str] | None

    def words(self) -> Words:
        explanation = "each imports alone, but they share something that a process has only one of"
        evidence: Sequence[Evidence] = ()
        if self.known:
            summary, reason, evidence = self.known.words()
            explanation = f"each imports alone. In one process, {summary}: {reason}"
        return Words(f"{self.victim} clashes with {listed(self.rivals, 2)}", explanation, evidence)

    def actions(self) -> Sequence[Action]:
        upgradable = tuple(each for each in (self.victim, *self.rivals[:1]) if each.from_index)
        upgrade: list[Action] = [Upgrade(upgradable)] if upgradable and len(self.rivals) == 1 else []
        if self.working_order:
            return [Manual("import {} before {}".format(*self.working_order)), *upgrade]
        if len(self.rivals) > 1:
            return [Manual(f"import {self.victim.name} before the others, or use it in a process of its own")]
        return [*upgrade, Manual("use them in separate processes, since neither order works")]


@dataclass(frozen=True)
class Overruled(Cause):
    def words(self) -> Words:
        return Words(
            "the real import overrules the scan",
            "the scan alone predicts a failure, and so will a run without --import",
        )
