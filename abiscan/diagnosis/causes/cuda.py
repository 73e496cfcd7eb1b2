"""The NVIDIA driver is absent, or something else stands in its place."""

from collections.abc import Sequence
from dataclasses import dataclass

from abiscan.data.driver import driver_symbols
from abiscan.diagnosis.cause import Cause, Words
from abiscan.diagnosis.findings import Diagnosis
from abiscan.diagnosis.logged import Logged
from abiscan.diagnosis.lookup import Copy, Lookup
from abiscan.diagnosis.symptoms import Symptom
from abiscan.loader.objects import Loaded
from abiscan.remedy.actions import Action, Manual, SetVariable
from abiscan.wording import basename

_USUAL_FOLDER = "/usr/lib/x86_64-linux-gnu"


@dataclass(frozen=True)
class NoDriver(Cause):
    """Only a log shows this: a scan counts the driver as present."""

    soname: str

    @classmethod
    def from_log(cls, logged: Logged) -> Cause | None:
        soname = basename(logged.sonames[0])
        return cls(soname) if driver_symbols(soname) else None

    def words(self) -> Words:
        if self.soname.endswith(".so"):
            explanation = f"many installs of the driver, as in containers and WSL, have only {self.soname}.1"
            return Words(f"the link {self.soname} is missing, or the GPU driver is", explanation)
        return Words("the GPU driver is not installed", f"{self.soname} comes with the driver, never with a wheel")

    def actions(self) -> Sequence[Action]:
        install = Manual("install the NVIDIA driver; for a container, run it with --gpus all")
        if not self.soname.endswith(".so"):
            return [install]
        words = f"if `ldconfig -p` lists {self.soname}.1, add the link in its folder, such as"
        return [
            Manual(words, ("ln", "-s", f"{self.soname}.1", f"{_USUAL_FOLDER}/{self.soname}"), as_root=True),
            install,
        ]


@dataclass(frozen=True)
class NotTheDriver(Cause):
    picked: Copy
    is_stub: bool  # otherwise it is the compatibility library
    entry: str | None  # of LD_LIBRARY_PATH, if that leads to it

    def words(self) -> Words:
        evidence = [self.picked.shown_as("picked"), *self.picked.history]
        if self.is_stub:
            return Words("a stub stands ahead of the driver", "it loads, and returns error 34", evidence)
        explanation = "on LD_LIBRARY_PATH it is used whether or not it suits the host's driver"
        return Words("the compatibility libcuda is forced", explanation, evidence)

    def actions(self) -> Sequence[Action]:
        if self.entry is None:
            return [Manual(f"remove {self.picked.path}, which only the build needed")]
        return [SetVariable("LD_LIBRARY_PATH", drop=(self.entry,))]

    def libraries(self) -> Sequence[str]:
        return ["libcuda.so.1"]


def not_the_driver(loaded: Loaded, lookup: Lookup, is_stub: bool) -> Diagnosis:
    entry = loaded.place.entry if loaded.place.rule == "LD_LIBRARY_PATH" else None
    if is_stub:
        symptom = Symptom("cuda-stub", "warning", "CUDA calls will fail", files=[loaded.path])
    else:
        symptom = Symptom("cuda-stub", "note", "CUDA may fail", files=[loaded.path])
    return Diagnosis.of(symptom, NotTheDriver(lookup.picked(loaded), is_stub, entry))
