"""The small pool of static thread-local storage that all objects opened after start-up share."""

import re
from collections.abc import Mapping

from abiscan.data.machines import Machine
from abiscan.elf.layout import PT_TLS
from abiscan.elf.relocations import relocations
from abiscan.loader.binding import Binder, show
from abiscan.loader.libc import Libc
from abiscan.loader.library import Library
from abiscan.loader.objects import Fault, Load, Loaded, LoaderFault

_SURPLUS, _OPTIONAL, _MAX_ALIGN = 1712, 512, 64

Blocks = Mapping[Library, tuple[int, bool]]


class StaticTls:
    """The size of the pool, and who gets room in it. glibc: _dl_tls_static_surplus_init (dl-tls.c)."""

    def __init__(self, libc: Libc, machine: Machine, binder: Binder, tunables: str) -> None:
        self._libc, self._machine, self._binder = libc, machine, binder
        self._types = machine.initial_exec | ({machine.tls_descriptor} if not libc.musl else set())
        tuned = re.search(r"glibc\.rtld\.optional_static_tls=(0x[0-9a-fA-F]{1,12}|[1-9]\d{0,12}|0)\b", tunables)
        optional = int(tuned[1], 0) if tuned and libc.glibc_from(32) else _OPTIONAL
        self._surplus = _SURPLUS - _OPTIONAL + optional
        self._optional = optional if libc.glibc_from(32) else self._surplus
        self._wants: dict[Library, list[tuple[int, bool]]] = {}

    def may_need_room(self, user: Loaded) -> bool:
        """Say whether an object has a relocation that can ask for static storage."""
        return not self._types.isdisjoint(user.library.elf.relocation_types)

    def allocate(self, user: Loaded, scope: Mapping[Library, Loaded], load: Load, before: Blocks) -> Fault | None:
        """Move into the pool the blocks that an object's relocations ask for.

        glibc: _dl_try_allocate_static_tls (dl-reloc.c). musl: do_relocs, which has no pool.
        """
        if not self.may_need_room(user):
            return None
        elf = user.library.elf
        for index, optional in self._wanted(user.library):
            defined = not index or elf.symbols.sections[index]
            reference = elf.symbols.references([index])[0]
            owner = user if defined else self._binder.definer(reference, scope.values())
            if owner is None or owner.library in before or owner.library in load.static_tls:
                continue
            block = owner.library.elf.layout.segment(PT_TLS)
            if block is None:
                continue
            if self._libc.musl:
                where = f"{show(reference[0])}: initial-exec TLS resolves to dynamic definition in {owner.path}"
                return _fault(f"Error relocating {user.path}: {where}", user, owner)
            taken = [*before.values(), *load.static_tls.values()]
            used = sum(size for size, _ in taken)
            size = block.memory_size + -(used + block.memory_size) % max(block.align, 1)
            fits = used + size <= self._surplus and block.align <= _MAX_ALIGN
            if optional:
                used_optionally = sum(size for size, was_optional in taken if was_optional)
                if fits and size + used_optionally <= self._optional:
                    load.static_tls[owner.library] = (size, True)
            elif fits:
                load.static_tls[owner.library] = (size, False)
            else:
                return _fault(f"{owner.path}: cannot allocate memory in static TLS block", user, owner)
        return None

    def _wanted(self, library: Library) -> list[tuple[int, bool]]:
        """List the symbols of a library's TLS relocations, and whether each can do without static storage.

        Symbol 0 stands for the library's own block.
        """
        if library not in self._wants:
            elf, descriptor = library.elf, self._machine.tls_descriptor
            entries = [e for e in relocations(elf.dynamic, self._types) if e.symbol < elf.symbols.count]
            self._wants[library] = list(dict.fromkeys((e.symbol, e.type == descriptor) for e in entries))
        return self._wants[library]


def _fault(message: str, user: Loaded, owner: Loaded) -> Fault:
    return Fault(LoaderFault.STATIC_TLS, message, name=owner.name, path=owner.path, user=user, provider=owner)
