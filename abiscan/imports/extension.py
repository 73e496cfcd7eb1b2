"""What makes a shared object an extension module, and what CPython checks once it has loaded one."""

from abiscan.environment.inventory import NativeFile
from abiscan.environment.wheel_tags import of_tag
from abiscan.imports.entry import Entry
from abiscan.imports.platforms import built_for, is_foreign
from abiscan.imports.target import Target
from abiscan.loader.library import Effect, Library
from abiscan.loader.objects import Cause, Fault, Load

_SEARCHED_BYTES = 64 << 20


def is_module(target: Target, name: str, file: NativeFile) -> bool:
    """Plain libraries are named like modules too, so a bare `.so` has to show that it is one."""
    if file.suffix != ".so":
        return True
    library, named_like_a_library = target.linker.shelf.get(file.path), file.name.startswith("lib")
    if isinstance(library, Library):
        if target.linker.binder.supplied(library, [(init.encode(), None) for init in _init_names(target, name)]):
            return True
        if named_like_a_library:
            return False
        return bool(library.elf.symbols.exports(b"PyInit_")) or not lacks_init(
            target, name, target.process.attempt(file.path)
        )
    if library.effect is Effect.SKIPPED or built_for(target, file.path).system:
        owner = target.installation.catalogue.owner(file.path)
        if owner is None or not is_foreign(target, owner):
            return False  # shipped for another platform on purpose
    return not named_like_a_library


def lacks_init(target: Target, name: str, load: Load) -> Fault | None:
    """dlsym looks in the module and its dependencies."""
    names = _init_names(target, name)
    if any(target.linker.binder.definer((init.encode(), None), load.scope) for init in names):
        return None
    message = f"dynamic module does not define module export function ({names[0]})"
    return Fault(Cause.NO_INIT, message, names[0], load.scope[0].path if load.scope else "")


def is_for_another_python(target: Target, entry: Entry, load: Load) -> Fault | None:
    """A bare `.so` says nothing of its Python, but its wheel does. pybind11 refuses to go on; others only risk it."""
    if not entry.path.endswith(f"/{entry.stem}.so") or not is_foreign(target, entry.distribution):
        return None
    built = {of_tag(abi).python for _, abi, _ in entry.distribution.tags}
    if None in built or target.platform.python in built:
        return None
    if b"Python version mismatch" not in load.scope[0].library.elf.layout.blob.read(0, _SEARCHED_BYTES):
        entry.warning = Fault(Cause.PLATFORM, "", path=entry.path)
        return None
    message = f"Python version mismatch: module was compiled for Python {min(map(str, built))}"
    return Fault(Cause.PLATFORM, message, path=entry.path)


def _init_names(target: Target, module: str) -> list[str]:
    last = module.rpartition(".")[2]
    tail = f"_{last}" if last.isascii() else "U_" + last.encode("punycode").decode().replace("-", "_")
    hooks = ("PyInit", "PyModExport") if target.installation.interpreter.version >= (3, 15) else ("PyInit",)
    return [hook + tail for hook in hooks]
