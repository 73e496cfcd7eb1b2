"""A symbol that its provider is known to have dropped, which nothing in the environment could show."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.data.usual_answers import DROPPED_SYMBOLS, DroppedSymbol
from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.logged import Logged
from abiscan.diagnosis.lookup import Lookup
from abiscan.diagnosis.problems import Problem
from abiscan.loader.binding import show
from abiscan.remedy.actions import Action, Install, InstallFromConda, Upgrade
from abiscan.remedy.package import Package


def _known(symbol: str) -> DroppedSymbol | None:
    return next((each for each in DROPPED_SYMBOLS if each.symbols.fullmatch(symbol)), None)


@dataclass(frozen=True)
class DroppedByProvider(Cause):
    user: Package
    known: DroppedSymbol
    provider: Package | None = None  # a log does not say what is installed

    @classmethod
    def from_scan(cls, problem: Problem, lookup: Lookup) -> Cause | None:
        known = next(filter(None, (_known(show(name)) for name, _ in problem.fault.symbols)), None)
        if known is None:
            return None
        from abiscan.remedy.requirements import can_both_hold  # packaging is slow to import

        conda, wheel = lookup.catalogue.conda, lookup.catalogue.by_name.get(known.provider)
        if conda and (package := conda.package(known.provider)):
            provider = Package.of_conda(package)
        elif wheel:
            provider = lookup.package(wheel)
        else:
            return None
        if can_both_hold(f"=={provider.version}", known.releases):
            return None
        return cls(lookup.package(problem.user(lookup)), known, provider)

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        known = _known(logged.first.symbol)
        return cls(logged.user, known) if known else None

    def words(self) -> Words:
        installed = f", and {self.provider} is installed" if self.provider else ""
        return Words(f"{self.user} was built for an older {self.known.provider}{installed}", self.known.reason)

    def actions(self) -> Sequence[Action]:
        requirement = self.known.provider + self.known.releases
        if self.provider and not self.provider.conda:
            return [Install((requirement,), user=self.user, replaces=self.provider), Upgrade((self.user,))]
        return [InstallFromConda((requirement,), user=self.user.name), Upgrade((self.user,))]
