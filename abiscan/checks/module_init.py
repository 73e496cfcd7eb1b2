"""What makes a shared object an extension module, and what CPython checks once it has loaded one."""

from collections.abc import Iterator

from abiscan.checks.base import LoadedModule
from abiscan.elf.constants import Constants
from abiscan.environment.inventory import NativeFile
from abiscan.environment.tags import of_tag
from abiscan.loader.library import Effect, Library
from abiscan.loader.objects import Fault, Load
from abiscan.python.platforms import built_for, is_foreign
from abiscan.python.results import ModuleFault, Suspicion
from abiscan.python.runtime import Runtime


class InitCheck:
    """Finds a module that has no init function, or that was built for another Python."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def inspect(self, module: LoadedModule) -> Iterator[Fault | Suspicion]:
        found = lacks_init(self._runtime, module.name, module.load) or _for_another_python(self._runtime, module)
        if found:
            yield found


def is_module(runtime: Runtime, name: str, file: NativeFile) -> bool:
    """Tell whether a file is an extension module. Plain libraries are named like them, so a bare `.so` must show it."""
    if file.suffix != ".so":
        return True
    library, named_like_a_library = runtime.linker.shelf.get(file.path), file.name.startswith("lib")
    if isinstance(library, Library):
        if runtime.linker.binder.supplied(library, [(init.encode(), None) for init in _init_names(runtime, name)]):
            return True
        if named_like_a_library:
            return False
        if library.elf.symbols.exports(b"PyInit_"):
            return True
        return not lacks_init(runtime, name, runtime.process.attempt(file.path))
    if library.effect is Effect.SKIPPED or built_for(runtime, file.path).system:
        owner = runtime.installation.catalogue.owner(file.path)
        if owner is None or not is_foreign(runtime, owner):
            return False  # shipped for another platform on purpose
    return not named_like_a_library


def lacks_init(runtime: Runtime, name: str, load: Load) -> Fault | None:
    """Return the fault of a module whose init function dlsym finds neither in it nor in its dependencies."""
    names = _init_names(runtime, name)
    if any(runtime.linker.binder.definer((init.encode(), None), load.scope) for init in names):
        return None
    message = f"dynamic module does not define module export function ({names[0]})"
    return Fault(ModuleFault.NO_INIT, message, names[0], load.scope[0].path if load.scope else "")


def _for_another_python(runtime: Runtime, module: LoadedModule) -> Fault | Suspicion | None:
    """Judge a bare `.so` by its wheel's tags. pybind11 refuses to run under another Python; others only risk it."""
    is_bare = module.path.rpartition("/")[2].partition(".")[2] == "so"
    if not is_bare or not is_foreign(runtime, module.distribution):
        return None
    built = {of_tag(abi).python for _, abi, _ in module.distribution.tags}
    if None in built or runtime.platform.python in built:
        return None
    if b"Python version mismatch" not in Constants(module.load.scope[0].library.elf.layout):
        return Suspicion(Fault(ModuleFault.PLATFORM, "", path=module.path))
    message = f"Python version mismatch: module was compiled for Python {min(map(str, built))}"
    return Fault(ModuleFault.PLATFORM, message, path=module.path)


def _init_names(runtime: Runtime, module: str) -> list[str]:
    """Return the functions that CPython looks for, as `get_encoded_name` in importdl.c spells them."""
    last = module.rpartition(".")[2]
    tail = f"_{last}" if last.isascii() else "U_" + last.encode("punycode").decode().replace("-", "_")
    hooks = ("PyInit", "PyModExport") if runtime.installation.interpreter.version >= (3, 15) else ("PyInit",)
    return [hook + tail for hook in hooks]
