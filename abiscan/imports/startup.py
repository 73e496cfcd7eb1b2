"""The code that runs before any import: .pth lines and sitecustomize."""

from collections.abc import Callable

from abiscan.imports.finder import Spec
from abiscan.imports.source import opens_libraries
from abiscan.imports.target import Target
from abiscan.imports.tracer import Tracer
from abiscan.imports.values import Native, Opening
from abiscan.loader.objects import Fault, Load


def run_startup(target: Target) -> None:
    """Apply what it does to the target's process and to sys.path. Python prints what it raises, and goes on."""
    path = target.installation.path
    tracer = Tracer(target, target.process, StartupGuide(target.read))
    sites: list[str] = []
    tracer.values["site.addsitedir"] = Native(lambda folder: sites.append(str(folder)))
    for file, line in path.startup_code:
        tracer.trace_line(file, line)
    for name in ("sitecustomize", "usercustomize"):
        spec = target.finder.find(name)
        if spec and spec.origin and spec.origin.endswith(".py"):
            tracer.trace_line(spec.origin, target.root.text(spec.origin))
    for entry in tracer.path:
        if isinstance(entry, str):
            path.add(entry)
    for site in sites:
        path.add_site(target.installation.system.absolute(site))
    target.finder.forget()


class StartupGuide:
    """Follows the modules that a .pth line or sitecustomize names itself, where they can matter."""

    def __init__(self, reads: Callable[[str], bytes]) -> None:
        self._reads = reads

    def follows(self, spec: Spec, flags: int) -> bool:
        data = self._reads(spec.origin) if spec.origin and spec.origin.endswith(".py") else b""
        return spec.is_extension or b"sys.path." in data or b"addsitedir" in data or opens_libraries(data)

    def may_read(self, spec: Spec) -> bool:
        return False

    def faults_after_loading(self, name: str, path: str, load: Load) -> list[Fault]:
        return []

    def faults_of_absent(self, name: str) -> None:
        return None

    def opened(self, opening: Opening) -> None:
        pass
