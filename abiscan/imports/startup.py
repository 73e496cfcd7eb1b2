"""The code that runs before any import: .pth lines and sitecustomize."""

import re
import sys
from typing import TYPE_CHECKING

from abiscan.imports.finder import Spec
from abiscan.imports.source import opens_libraries
from abiscan.imports.target import Target
from abiscan.loader.objects import Fault, Load

if TYPE_CHECKING:
    from abiscan.imports.values import Opening


def run_startup(target: Target) -> None:
    """Apply what it does to the target's process and to sys.path. Python prints what it raises, and goes on."""
    path, guide = target.installation.path, StartupGuide(target)
    specs = filter(None, map(target.finder.find, ("sitecustomize", "usercustomize")))
    code = [*path.startup_code, *((spec.origin, target.root.text(spec.origin)) for spec in specs if spec.origin)]
    if code := [(file, text) for file, text in code if guide.matters(text)]:
        _trace(target, guide, code)


def _trace(target: Target, guide: "StartupGuide", code: list[tuple[str, str]]) -> None:
    from abiscan.imports.tracer import Tracer
    from abiscan.imports.values import Native

    path, tracer, sites = target.installation.path, Tracer(target, target.process, guide), list[str]()
    tracer.values["site.addsitedir"] = Native(lambda folder: sites.append(str(folder)))
    for file, text in code:
        tracer.trace_line(file, text)
    for entry in tracer.path:
        if isinstance(entry, str):
            path.add(entry)
    for site in sites:
        path.add_site(target.installation.system.absolute(site))
    target.finder.forget()


def _has_effect(data: bytes) -> bool:
    return b"sys.path." in data or b"addsitedir" in data or opens_libraries(data)


class StartupGuide:
    """Follows the modules that a .pth line or sitecustomize names itself, where they can matter."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def matters(self, code: str) -> bool:
        names = re.findall(r"""(?:import|from)(?:__\(['"]|[ \t]+)([\w.]+)""", code)
        specs = (self._target.finder.find(name) for name in names if name not in sys.stdlib_module_names)
        return _has_effect(code.encode("utf-8", "replace")) or any(spec and self.follows(spec, 0) for spec in specs)

    def follows(self, spec: Spec, flags: int) -> bool:
        return spec.is_extension or bool(spec.origin and _has_effect(self._target.source(spec.origin).data))

    def is_done_with(self, spec: Spec, flags: int) -> bool:
        return False

    def may_read(self, spec: Spec) -> bool:
        return False

    def faults_after_loading(self, name: str, path: str, load: Load) -> list[Fault]:
        return []

    def faults_of_absent(self, name: str) -> None:
        return None

    def opened(self, opening: "Opening") -> None:
        pass
