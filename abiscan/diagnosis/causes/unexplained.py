"""A failure that no other cause recognises."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.logged import Logged
from abiscan.diagnosis.lookup import Lookup
from abiscan.diagnosis.problems import Problem
from abiscan.remedy.actions import Action, Reinstall, Upgrade
from abiscan.remedy.package import Package


@dataclass(frozen=True)
class Unexplained(Cause):
    user: Package
    message: str

    @classmethod
    def from_scan(cls, problem: Problem, lookup: Lookup) -> Cause:
        return cls(lookup.package(problem.first.distribution), problem.fault.message)

    @classmethod
    def from_log(cls, logged: Logged) -> Cause:
        return cls(logged.user, logged.first.message)

    def words(self) -> Words:
        return Words(f"the compiled code of {self.user} does not load", f"the error is: {self.message}")

    def actions(self) -> Sequence[Action]:
        return [Reinstall((self.user,), fresh=True), Upgrade((self.user,))]
