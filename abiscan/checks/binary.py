"""One file as the checks read it, so that they share one read of its constants and one decoding of its code."""

from functools import cached_property
from typing import TYPE_CHECKING

from abiscan.elf.constants import Constants
from abiscan.elf.file import ElfFile

if TYPE_CHECKING:
    from abiscan.elf.code.program import Program

# Every Cython module calls the first to add a line to a traceback, and imports with the other two.
_CYTHON_CALLS = frozenset(
    {(b"PyTraceBack_Here", None), (b"PyImport_ImportModule", None), (b"PyObject_GetAttrString", None)}
)
_BEFORE_0_29 = b"%.200s.%.200s has the wrong size, try recompiling"
SIZE_CHANGED = "size changed, may indicate binary incompatibility"


class Binary:
    """Each property can raise ElfError or OSError."""

    def __init__(self, elf: ElfFile) -> None:
        self.elf = elf

    @cached_property
    def constants(self) -> Constants:
        return Constants(self.elf.layout)

    @cached_property
    def program(self) -> "Program":
        from abiscan.elf.code.program import Program

        return Program(self.elf)

    @cached_property
    def imports_cython_classes(self) -> bool:
        """Whether it has the check of a class's size, as Cython has made it since 0.29."""
        if not self.elf.required >= _CYTHON_CALLS:
            return False
        return b"Expected %zd from C header" in self.constants and _BEFORE_0_29 not in self.constants

    @cached_property
    def imports_cython_functions(self) -> bool:
        """Whether it fetches C functions or variables from another module's `__pyx_capi__`."""
        required = self.elf.required
        if (b"PyCapsule_IsValid", None) not in required or not required >= _CYTHON_CALLS:
            return False
        return b"does not export expected C " in self.constants


class Binaries:
    """Remembers only the latest file: the checks take turns at one module, and its constants may be large."""

    def __init__(self) -> None:
        self._latest: Binary | None = None

    def of(self, elf: ElfFile) -> Binary:
        if self._latest is None or self._latest.elf is not elf:
            self._latest = Binary(elf)
        return self._latest


def why_unread(error: Exception) -> str:
    """Word an ElfError or OSError as the reason for a gap."""
    return (error.strerror if isinstance(error, OSError) else None) or str(error)
