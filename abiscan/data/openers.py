"""The one table of the ways in which Python code reaches the loader."""

from enum import Enum, auto

from abiscan.search import contains


class Opener(Enum):
    LIBRARY = auto()  # opens its argument, and returns a ctypes handle
    LOADER = auto()  # an object whose `LoadLibrary` method, attributes and items are LIBRARY calls
    PLUGIN = auto()  # opens its argument from C++, or from code that is too dynamic to follow
    FFI = auto()  # makes a cffi object
    FFI_DLOPEN = auto()
    FIND = auto()
    GET_FLAGS = auto()
    SET_FLAGS = auto()


# By dotted name. `*` stands for any object that the trace knows nothing about.
OPENERS = {
    "ctypes.CDLL": Opener.LIBRARY,
    "ctypes.PyDLL": Opener.LIBRARY,
    "ctypes.cdll": Opener.LOADER,
    "ctypes.pydll": Opener.LOADER,
    "ctypes.util.find_library": Opener.FIND,
    "cffi.FFI": Opener.FFI,
    "cffi.api.FFI": Opener.FFI,
    "*.dlopen": Opener.FFI_DLOPEN,
    "sys.getdlopenflags": Opener.GET_FLAGS,
    "sys.setdlopenflags": Opener.SET_FLAGS,
    "torch.ops.load_library": Opener.PLUGIN,
    "torch.classes.load_library": Opener.PLUGIN,
    "tensorflow.load_library": Opener.PLUGIN,
    "tensorflow.load_op_library": Opener.PLUGIN,
    "*.load_op_library": Opener.PLUGIN,
}

# Making a cffi object opens nothing by itself.
WORDS = sorted({name.rpartition(".")[2] for name, kind in OPENERS.items() if kind is not Opener.FFI})
_ENCODED = [word.encode() for word in WORDS]


def mentions_opener(data: bytes) -> bool:
    """Say whether source text names one of the openers. Every source file is searched, so with SIMD instructions."""
    if contains(data, b"ctypes") or contains(data, b"dlopen") or contains(data, b"_library"):
        return any(contains(data, word) for word in _ENCODED)
    return False
