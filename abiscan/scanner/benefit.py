"""The benefit of the doubt: what code that could not be followed may have loaded from elsewhere in the environment."""

from collections.abc import Iterable, Mapping

from abiscan.data.suppliers import stem
from abiscan.environment.inventory import NativeFile
from abiscan.loader.library import Library
from abiscan.loader.objects import Loaded, LoaderFault
from abiscan.loader.process import RTLD_GLOBAL, RTLD_NOW, Process
from abiscan.scanner.entry import Entry

FilesByName = Mapping[str, list[NativeFile]]


def preload_libraries(files: FilesByName, entry: Entry, process: Process) -> list[str]:
    """Load those of its missing libraries that lie somewhere in the environment. Returns their names."""
    return [name for name in entry.missing if _preload(files, name, process, set())]


def _preload(files: FilesByName, soname: str, process: Process, tried: set[str]) -> bool:
    tried.add(soname)
    for file in files.get(soname, ()):
        if isinstance(process.linker.shelf.get(file.path), Library):
            for fault in process.attempt(file.path).faults:
                if fault.kind is LoaderFault.MISSING_LIBRARY and fault.name not in tried:
                    _preload(files, fault.name, process, tried)
            if not process.dlopen(file.path).faults:
                return True
    return False


def promote_definer(entry: Entry, candidates: Iterable[Loaded], process: Process) -> list[str]:
    """Make global the candidate that defines its first missing symbol. Returns its name."""
    definer = process.linker.binder.definer(entry.faults[0].symbols[0], candidates)
    if definer is None or process.dlopen(definer.path, RTLD_NOW | RTLD_GLOBAL).faults:
        return []
    return [f"{definer.path.rpartition('/')[2]} with RTLD_GLOBAL"]


def holders(files: FilesByName, soname: str) -> set[str]:
    """The top-level packages that ship some generation of a library."""
    return {file.package.partition(".")[0] for name in files if stem(name) == stem(soname) for file in files[name]}
