"""The code that runs before any import: .pth lines and sitecustomize."""

import re
import sys
from typing import TYPE_CHECKING

from abiscan.loader.objects import Fault, Load
from abiscan.python.finder import Spec
from abiscan.python.runtime import Runtime
from abiscan.python.source import opens_libraries

if TYPE_CHECKING:
    from abiscan.trace.values import Opening


def run_startup(runtime: Runtime) -> None:
    """Apply what it does to the target's process and to sys.path. Python prints what it raises, and goes on."""
    path, guide = runtime.installation.path, StartupGuide(runtime)
    specs = filter(None, map(runtime.finder.find, ("sitecustomize", "usercustomize")))
    code = [*path.startup_code, *((spec.origin, runtime.root.text(spec.origin)) for spec in specs if spec.origin)]
    if code := [(file, text) for file, text in code if guide.matters(text)]:
        _trace(runtime, guide, code)


def _trace(runtime: Runtime, guide: "StartupGuide", code: list[tuple[str, str]]) -> None:
    from abiscan.trace.importer import Tracer
    from abiscan.trace.values import Native

    path, tracer, sites = runtime.installation.path, Tracer(runtime, runtime.process, guide), list[str]()
    tracer.values["site.addsitedir"] = Native(lambda folder: sites.append(str(folder)))
    for file, text in code:
        tracer.trace_line(file, text)
    for entry in tracer.path:
        if isinstance(entry, str):
            path.add(entry)
    for site in sites:
        path.add_site(runtime.installation.system.absolute(site))
    runtime.finder.forget()


def _has_effect(data: bytes) -> bool:
    return b"sys.path." in data or b"addsitedir" in data or opens_libraries(data)


class StartupGuide:
    """Follows the modules that a .pth line or sitecustomize names itself, where they can matter."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def matters(self, code: str) -> bool:
        names = re.findall(r"""(?:import|from)(?:__\(['"]|[ \t]+)([\w.]+)""", code)
        specs = (self._runtime.finder.find(name) for name in names if name not in sys.stdlib_module_names)
        return _has_effect(code.encode("utf-8", "replace")) or any(spec and self.follows(spec, 0) for spec in specs)

    def follows(self, spec: Spec, flags: int) -> bool:
        return spec.is_extension or bool(spec.origin and _has_effect(self._runtime.source(spec.origin).data))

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
