"""An environment with its loader, module finder and sources: what every trace of it shares."""

from abiscan.data.packages import STANDARD_IMPORTS
from abiscan.environment.installation import Installation
from abiscan.environment.interpreter import BrokenInterpreter
from abiscan.environment.tags import Platform
from abiscan.loader.linker import Linker, StartError
from abiscan.loader.process import Process
from abiscan.model import Skipped
from abiscan.python.finder import Finder, Spec, is_standard
from abiscan.python.outline import Outlines
from abiscan.python.source import Source


class Runtime:
    def __init__(self, installation: Installation) -> None:
        self.installation, self.root = installation, installation.root
        interpreter = installation.interpreter
        try:
            self.linker = linker = Linker(installation.system, interpreter.path)
            self.process = Process(linker)
        except StartError as error:
            raise BrokenInterpreter(interpreter.path, str(error)) from None
        self.platform = Platform("Linux", linker.layout.machine_name, linker.libc.name, interpreter.release)
        self.finder = Finder(
            installation, interpreter.extension_suffixes(self.root, linker.machine.triplet, linker.libc.musl)
        )
        self.outlines = Outlines(self.finder, self.read)
        self.skipped: list[Skipped] = []
        self._sources: dict[str, Source] = {}

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(lambda: self.read(path))
        return self._sources[path]

    def read(self, path: str) -> bytes:
        """Read a source file. One that cannot be read is empty, and is listed as skipped."""
        try:
            return self.root.read(path).removeprefix(b"\xef\xbb\xbf")
        except OSError as error:
            self.skipped.append(Skipped(path, error.strerror or "cannot be read"))
            return b""

    def native_behind(self, name: str) -> Spec | None:
        """Find the extension module that importing a standard module loads."""
        for native in filter(None, (STANDARD_IMPORTS.get(name), name, f"_{name}")):
            spec = self.finder.find(native)
            if spec and spec.is_extension:
                return spec
        return None

    def is_in_stdlib(self, spec: Spec | None, name: str) -> bool:
        """Say whether a top-level name belongs to the standard library."""
        if spec is None or spec.origin is None:
            return is_standard(name)
        interpreter = self.installation.interpreter
        return spec.origin.startswith((f"{interpreter.stdlib}/{name}", f"{interpreter.dynload}/{name}."))
