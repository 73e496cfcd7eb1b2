"""Modules whose start-up cannot run again, has no room, or fails without a word."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.logged import Logged
from abiscan.remedy.actions import Action, Manual, Reinstall, Upgrade
from abiscan.remedy.package import Package


@dataclass(frozen=True)
class InitializedTwice(Cause):
    user: Package
    tool: str
    in_subinterpreter: bool

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        return cls(logged.user, logged.first.tool, in_subinterpreter=logged.first.kind == "subinterpreter")

    def words(self) -> Words:
        module = f"a {self.tool or 'compiled'} module"
        if self.in_subinterpreter:
            return Words(
                f"{module} was imported in a second interpreter",
                "it can serve only one interpreter of a process, and hosts such as mod_wsgi and uWSGI start several",
            )
        return Words(
            f"{module} was started twice in one process",
            "it was imported again after it left sys.modules (through a reload, mock.patch.dict, coverage, or a "
            "first import that failed), under a second name, or in a second interpreter",
        )

    def actions(self) -> Sequence[Action]:
        one_interpreter = Manual(
            "use one interpreter: `WSGIApplicationGroup %{GLOBAL}` for mod_wsgi, `--single-interpreter` for uWSGI"
        )
        if self.in_subinterpreter:
            return [one_interpreter, Upgrade((self.user,))]
        once = Manual(f"import {self.user} once at the start, as in conftest.py, and leave it in sys.modules")
        return [once, Upgrade((self.user,)), one_interpreter]


@dataclass(frozen=True)
class NoTlsSlot(Cause):
    """glibc's `dl_open_worker` used to refuse static storage to all but the first few libraries that have any."""

    user: Package

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        return None if logged.first.library else cls(logged.user)

    def words(self) -> Words:
        return Words(
            "this old glibc has no slot left for a library's thread-local storage",
            "it gives static storage, which OpenMP's libgomp needs, only to one of the first 14 libraries that have "
            "any thread-local storage, and earlier imports took those places",
        )

    def actions(self) -> Sequence[Action]:
        return [
            Manual(f"import {self.user} before any other compiled package"),
            Manual("name the library in LD_PRELOAD; it is most often libgomp.so.1"),
            Manual("move to a system with a newer glibc"),
        ]


@dataclass(frozen=True)
class NoReasonGiven(Cause):
    user: Package
    module: str

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        return cls(logged.user, logged.first.name or logged.first.module)

    def words(self) -> Words:
        return Words(
            f"the start-up of {self.module or 'a compiled module'} gave up",
            "the file loads, so most likely a package that it uses, such as NumPy, is of another release than it was "
            "built for",
        )

    def actions(self) -> Sequence[Action]:
        required = Manual(f"install the releases that {self.user} requires; `pip check` lists those that differ")
        return [required, Upgrade((self.user,)), Reinstall((self.user,), fresh=True)]
