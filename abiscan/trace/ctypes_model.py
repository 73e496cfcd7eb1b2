"""ctypes and cffi: what their calls ask of the loader, and what the caller gets back."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from abiscan.data.packages import OPENERS
from abiscan.loader.objects import Fault, Load, Loaded, LoaderFault
from abiscan.loader.process import RTLD_GLOBAL, RTLD_NOLOAD, RTLD_NOW, Process
from abiscan.trace.operations import as_text
from abiscan.trace.stdlib_model import context, plain_object
from abiscan.trace.values import UNKNOWN, Handle, Native, Raised, Value

# Takes what was asked for, the file, the faults and the load; raises the exception if there are faults and it is given.
Recorder = Callable[[str, str | None, list[Fault], Load | None, str | None], None]
_OWN_ATTRIBUTES = ("_name", "_handle", "_FuncPtr", "_func_flags_", "_func_restype_")


class Opener:
    def __init__(self, process: Process, prefix: str, record: Recorder) -> None:
        self._process, self._prefix, self._record = process, prefix, record
        self.flags = RTLD_NOW  # sys.getdlopenflags()
        self.caller: Loaded | None = None  # _ctypes, once it is imported
        self.guesses = 0  # how many libraries were opened by a name that could not be worked out
        self.scope_is_known = True
        library = Native(self._cdll, False)
        self.values: dict[str, Value] = {
            **dict.fromkeys(
                ("ctypes.CDLL", "ctypes.PyDLL", "ctypes.cdll.LoadLibrary", "ctypes.pydll.LoadLibrary"), library
            ),
            **dict.fromkeys(OPENERS, Native(lambda path: self._cdll(path) and None, False)),
            "ctypes.util.find_library": Native(self._find_library),
            "sys.getdlopenflags": Native(lambda: self.flags),
            "sys.setdlopenflags": Native(self._set_flags, False),
            "open": Native(self._open_file),
        }

    def method(self, name: str) -> Value:
        """A method that means the same whatever object it is on."""
        if name == "dlopen":
            return Native(self._cffi_dlopen, False)
        return self.values[OPENERS[0]] if name == "load_op_library" else None

    def symbol(self, handle: Handle, name: str) -> Value:
        """`library.name`, which is a dlsym."""
        process, load = self._process, handle.load
        if (
            name.startswith("__")
            or name in _OWN_ATTRIBUTES
            or {name, "*"} & handle.assigned.keys()
            or (load and load.assumed)
        ):
            return UNKNOWN
        scope = load.scope if load else list(process.global_scope.values())
        reference = (name.encode("utf-8", "replace"), None)
        if process.linker.binder.definer(reference, scope) is None and (load or self.scope_is_known):
            shown = scope[0].path
            message = f"Symbol not found: {name}" if process.linker.libc.musl else f"{shown}: undefined symbol: {name}"
            fault = Fault(LoaderFault.SYMBOL, message, provider=scope[0] if load else None, symbols=[reference])
            self._record(name, None, [fault], load, "AttributeError")
        return UNKNOWN

    def _set_flags(self, flags: Value) -> None:
        # Whatever an unknown value is, these are the flags under which most would load.
        self.flags = flags if isinstance(flags, int) else RTLD_GLOBAL | 1

    def _cdll(self, name: Value, mode: Value = 0, handle: Value = None, *_: Value, **__: Value) -> Value:
        if name is None or name == "":
            return Handle(None)
        name = name.decode("utf-8", "surrogateescape") if isinstance(name, bytes) else name
        if not isinstance(name, str | PurePosixPath) or handle is not None:
            self.guesses += 1
            self.scope_is_known &= isinstance(mode, int) and not mode & RTLD_GLOBAL
            return UNKNOWN
        flags = mode | RTLD_NOW if isinstance(mode, int) else RTLD_NOW | RTLD_GLOBAL
        name, process = as_text(name), self._process
        if flags & RTLD_NOLOAD:
            return UNKNOWN
        load = process.dlopen(name, flags, self.caller)
        path = load.scope[0].path if load.scope else process.linker.system.absolute(name) if "/" in name else None
        self._record(name, path, load.faults, load, "OSError")
        return Handle(load)

    def _cffi_dlopen(self, name: Value, flags: Value = 0) -> Value:
        if name is None:
            return UNKNOWN
        try:
            self._cdll(name, flags)
        except Raised as raised:
            found = None if raised.kills or "/" in str(name) else self._find_library(str(name))
            if found is None:
                raise
            self._cdll(found, flags)
        return UNKNOWN  # its attributes may be macros, so they are not looked up

    def _find_library(self, name: str) -> str | None:
        """ldconfig's list first. The fallbacks vary with the tools installed and the build of Python, so any counts."""
        linker, start = self._process.linker, f"lib{name}."
        root, search = linker.system.root, linker.search
        if found := next((known for known in search.cache.names() if known.startswith(start)), None):
            return (search.cache.lookup(found) or found).rpartition("/")[2]
        folders = [*(place.directory for place in search.library_path), f"{self._prefix}/lib", *linker.libc.directories]
        for folder in folders:
            for file in root.names(folder):
                if file.startswith(f"{start}so") and root.is_file(f"{folder}/{file}"):
                    return f"{folder}/{file}"
        if linker.libc.musl and name in ("c", "m", "dl", "pthread", "rt", "crypt", "util"):
            return "libc.so"
        message = f"find_library({name!r}) finds nothing"
        if not re.search(r"^lib|[/\\]|\.(dll|dylib)", name):  # code tries other systems' names too
            self._record(name, None, [Fault(LoaderFault.MISSING_LIBRARY, message, f"lib{name}.so")], None, None)
        return None

    def _open_file(self, path: Value, *_: Value, **__: Value) -> Value:
        """torch reads its own memory map to see which CUDA runtime it got."""
        if path != "/proc/self/maps":
            return context(UNKNOWN)
        realpath = self._process.linker.system.root.realpath
        text = "\n".join(realpath(loaded.path) for loaded in self._process.objects.values())
        return context(plain_object(read=Native(lambda: text)))
