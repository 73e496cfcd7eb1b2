"""Weighs a failing check by when the module makes it."""

from collections.abc import Iterable

from abiscan.checks.binary import Binary
from abiscan.elf.code.reach import Reach, reach
from abiscan.elf.layout import ElfError
from abiscan.loader.objects import Fault
from abiscan.python.results import Suspicion


def weigh(fault: Fault, binary: Binary, sites: Iterable[int]) -> Fault | Suspicion | None:
    """Return the fault if the import runs the code at some sites, a suspicion if a later call does, and else None.

    Where the code does not tell, the check counts as run at import: the manuals ask for that, and nearly all comply.
    """
    try:
        sites = list(sites)
        when = reach(binary.program, sites) if sites else Reach.AT_IMPORT
    except ElfError:
        return fault
    if when is Reach.NEVER:
        return None
    return fault if when is Reach.AT_IMPORT else Suspicion(fault)
