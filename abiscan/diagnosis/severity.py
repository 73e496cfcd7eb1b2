"""How much a failing file matters."""

import re

from abiscan.data.packages import FRAMEWORKS, MAIN_FEATURES, OPTIONAL_STANDARD_MODULES
from abiscan.diagnosis.scene import Scene
from abiscan.environment.distribution import Distribution
from abiscan.loader.library import Effect
from abiscan.loader.objects import Fault, LoaderFault
from abiscan.model import Severity
from abiscan.python.platforms import is_foreign
from abiscan.python.results import ModuleFault, Outcome

_BUILT_FOR = r"[-_]?(?:(?:cuda|cu|rocm|ffmpeg|avx|sse)\d\w*|cpu|gpu|cuda|avx)\b"


class Judge:
    """The table of severities in docs/findings.md, for one distribution."""

    def __init__(self, scene: Scene, distribution: Distribution) -> None:
        self._scene, self._distribution = scene, distribution
        self._entries = [each for each in scene.scan.outcomes.values() if each.distribution is distribution]
        points = [entry for entry in self._entries if entry.is_entry_point and not entry.is_stand_in]
        self._nothing_loads = all(entry.faults for entry in points)
        modules = [entry for entry in points if entry.module]
        self._all_gone = all(entry.kind is ModuleFault.MISSING_FILE for entry in modules or self._entries)
        self._no_module_loads = all(entry.faults for entry in modules)
        self._working = {_variant(entry) for entry in self._entries if not entry.faults}

    def severity(self, entry: Outcome, foreign: bool) -> Severity:
        cause = entry.complaints[0].kind
        if self._distribution is self._scene.catalogue.python:
            return "note" if OPTIONAL_STANDARD_MODULES.match(entry.module or "") else "error"
        if not entry.faults:
            return "error" if cause is ModuleFault.NUMPY and entry.gap else "warning"
        if entry.breaks or (cause is not ModuleFault.NO_INIT and self._scene.runtime.installation.is_named(entry.path)):
            return "error"
        if foreign:
            return self._foreign(entry)
        if cause is ModuleFault.MISSING_FILE:
            return "error" if entry.opened or (self._all_gone and entry.module) else "note"
        if not entry.is_entry_point:
            return "note"
        if _variant(entry) in self._working and not (entry.opened and cause is not LoaderFault.MISSING_LIBRARY):
            return "note"
        if cause is ModuleFault.NO_INIT:
            return "error" if entry.opened else "note"
        if cause is LoaderFault.SYMBOL and not (entry.opened or self._no_module_loads) and self._awaits_a_host(entry):
            return "note"
        if cause is not LoaderFault.MISSING_LIBRARY or any(map(_met_foreign_copy, entry.faults)):
            return "error"
        if entry.module and self._no_module_loads and self._ships(entry.missing):
            return "error"
        if entry.opened and any(self._needs_other_generation(name) for name in entry.missing):
            return "error"
        return "warning" if MAIN_FEATURES.search(entry.path) else "note"

    def leaves_nothing(self, entry: Outcome) -> bool:
        """Whether a failure that would be a note is all there is to the distribution."""
        if not (entry.faults and entry.is_entry_point) or entry.kind is ModuleFault.MISSING_FILE:
            return False
        if self._distribution is self._scene.catalogue.python:
            return False
        if entry.kind is ModuleFault.NO_INIT:
            return all(other.opened or other.kind is ModuleFault.NO_INIT for other in self._entries)
        return self._nothing_loads

    def _foreign(self, entry: Outcome) -> Severity:
        """Files for other platforms are often shipped on purpose."""
        if is_foreign(self._scene.runtime, self._distribution):
            return "error"
        tags = self._distribution.tags
        if tags and all(platform == "any" for _, _, platform in tags):
            return "note"
        return "error" if entry.module and (self._nothing_loads or entry.opened or entry.load) else "note"

    def _ships(self, sonames: list[str]) -> bool:
        """Its own libraries, as opposed to an optional back end's."""
        return {path.rpartition("/")[2] for path in self._distribution.shared_objects}.issuperset(sonames)

    def _awaits_a_host(self, entry: Outcome) -> bool:
        """It takes its symbols from the process on purpose: from an absent framework, or in place of a sibling."""
        scene, reference = self._scene, entry.faults[0].symbols[0]
        if any(
            each.symbols.match(reference[0]) and not scene.runtime.finder.find(key) for key, each in FRAMEWORKS.items()
        ):
            return True
        siblings = [each.load.scope[0] for each in self._entries if each.module and not each.faults and each.load]
        return scene.linker.binder.definer(reference, siblings) is not None

    def _needs_other_generation(self, soname: str) -> bool:
        other = self._scene.other_generation(soname)
        return other is not None and not self._scene.is_system(other[0])


def _met_foreign_copy(fault: Fault) -> bool:
    """The library is where its own RPATH says, but for another machine."""
    return any(attempt.refusal.effect is Effect.SKIPPED and attempt.place.owner for attempt in fault.attempts)


def _variant(entry: Outcome) -> str:
    """The same for files that differ only in the CUDA, FFmpeg or processor that they were built for."""
    folder, _, name = entry.path.rpartition("/")
    pattern = _BUILT_FOR if entry.module else rf"{_BUILT_FOR}|\d+$"
    return f"{folder}/{re.sub(pattern, '', name.partition('.')[0])}"
