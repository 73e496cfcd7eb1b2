"""The processor that the code would run on, as far as the loader cares."""

from functools import cached_property

_X86_LEVELS = (
    {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"},
    {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
)


class Cpu:
    """This machine's processor for a scan of the host. An image can run anywhere, so it gets the most capable one."""

    def __init__(self, machine: str, is_host: bool) -> None:
        self._machine, self._is_host = machine, is_host

    @cached_property
    def _words(self) -> set[str]:
        if self._is_host and self._machine == "x86_64":
            try:
                with open("/proc/cpuinfo", encoding="ascii", errors="replace") as info:
                    return set(info.read(8192).split())
            except OSError:
                pass
        return set().union(*_X86_LEVELS)

    @cached_property
    def level(self) -> int:
        """Return 1 to 4, as in x86-64-v4. glibc: get_isa_level (sysdeps/x86/get-isa-level.h)."""
        return next((number for number, needs in enumerate(_X86_LEVELS, 1) if not needs <= self._words), 4)

    @cached_property
    def hwcaps(self) -> list[str]:
        """List the usable subdirectories of glibc-hwcaps, best first. glibc: _dl_hwcaps_subdirs_active."""
        if self._machine != "x86_64":
            return []
        return [f"x86-64-v{level}" for level in range(self.level, 1, -1)]

    def platform(self, glibc_knows_haswell: bool) -> str:
        """Return the value of $PLATFORM. glibc: init_cpu_features (sysdeps/x86/cpu-features.c)."""
        if glibc_knows_haswell and "GenuineIntel" in self._words and self.level >= 3:
            return "haswell"
        return {"i386": "i686", "arm": "v7l"}.get(self._machine, self._machine)
