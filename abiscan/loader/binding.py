"""Which definition satisfies which reference, and what stays unresolved."""

from collections.abc import Iterable, Sequence, Set
from itertools import islice
from operator import attrgetter

from abiscan.data.driver import driver_symbols
from abiscan.data.machines import Machine
from abiscan.elf import symbols as sym
from abiscan.elf.hashing import Hashes
from abiscan.elf.layout import ElfError
from abiscan.elf.relocations import relocations
from abiscan.elf.symbols import Reference
from abiscan.loader.libc import Libc
from abiscan.loader.library import Library
from abiscan.loader.objects import Fault, Loaded, LoaderFault

_EXPORTS = attrgetter("elf.symbols.count")
_BINDINGS = (sym.STB_GLOBAL, sym.STB_WEAK, sym.STB_GNU_UNIQUE)
_TYPES = (sym.STT_NOTYPE, sym.STT_OBJECT, sym.STT_FUNC, sym.STT_COMMON, sym.STT_TLS)
_CHECK_MATCH = (
    "Inconsistency detected by ld.so: dl-lookup.c: check_match: Assertion `version->filename == NULL' failed!"
)


def show(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


class Binder:
    def __init__(self, libc: Libc, machine: Machine) -> None:
        self._libc, self._machine, self._hashes = libc, machine, Hashes()
        types = _TYPES if libc.musl else (*_TYPES, sym.STT_GNU_IFUNC)
        self._infos = {binding << 4 | kind for binding in _BINDINGS for kind in types}
        self._invisible = (sym.STV_INTERNAL, sym.STV_HIDDEN) if libc.glibc_from(24) else ()
        self._stops_at_named_file = libc.glibc_before(28 if libc.enterprise else 30)
        self._asserts_on_unversioned = libc.glibc_before(41) and not (libc.enterprise and libc.glibc_before(18))

    def supplied(self, library: Library, references: Iterable[Reference]) -> set[Reference]:
        """Those of the references that a library defines."""
        table, names = library.elf.symbols, library.elf.versions.by_index
        infos, others, sections, values, versions = (
            table.infos,
            table.others,
            table.sections,
            table.values,
            table.version_indexes,
        )
        usable, invisible, musl = self._infos, self._invisible, self._libc.musl
        found = set()
        try:
            hits = table.find(references, self._hashes)
        except ElfError:
            hits = []  # a table that cannot be searched offers nothing
        for reference, index in hits:
            if infos[index] not in usable or not sections[index] or others[index] & 3 in invisible:
                continue
            if not values[index] and not self._may_be_zero(infos[index], sections[index]):
                continue
            version = versions[index] if versions is not None else 0
            if version > 1:
                hidden, number = version & sym.VERSION_HIDDEN, version & 0x7FFF
                if musl or reference[1] is None:
                    if hidden and (musl or number > 2):
                        continue
                elif names.get(number) != reference[1] and (hidden or number in names):
                    continue
            found.add(reference)
        library.offered |= found
        return found

    def _may_be_zero(self, info: int, section: int) -> bool:
        return info & 15 == sym.STT_TLS or (section == sym.SHN_ABS and self._libc.glibc_from(28))

    def definer(self, reference: Reference, scope: Iterable[Loaded]) -> Loaded | None:
        for loaded in scope:
            if reference in loaded.library.offered or self.supplied(loaded.library, [reference]):
                return loaded
        return None

    def unresolved(self, user: Loaded, scope: dict[Library, Loaded]) -> Set[Reference]:
        """The strong references that nothing in scope defines. Which object defines the rest does not matter here."""
        library = user.library
        if library.suppliers is not None and library.suppliers <= scope.keys():
            return frozenset()
        remaining, suppliers = library.elf.required, set()
        # A miss costs as much as a hit, so ask its own dependencies first, and the largest of them before the rest.
        direct = sorted([each.library for each in user.dependencies.values() if each], key=_EXPORTS, reverse=True)
        for other in (*islice(scope, 2), *direct):  # the executable and its libpython answer most
            if not remaining.isdisjoint(other.offered):
                remaining -= other.offered
                suppliers.add(other)
        if remaining:
            remaining = self._ask(dict.fromkeys([*direct, *scope]), remaining, suppliers)
        if not remaining:
            library.suppliers = suppliers
        return remaining

    def _ask(
        self, libraries: Iterable[Library], remaining: frozenset[Reference], suppliers: set[Library]
    ) -> frozenset[Reference]:
        versions = {version for _, version in remaining}
        for library in libraries if versions != {None} else ():
            defined = library.elf.versions.defined
            # A versioned reference nearly always goes to the library that defines its version.
            if defined and not defined.isdisjoint(versions):
                named = [each for each in remaining if each[1] in defined]
                remaining = self._take(library, named, remaining, suppliers)
        for library in libraries:
            if not remaining:
                break
            remaining = self._take(library, remaining, remaining, suppliers)
        return remaining

    def _take(
        self, library: Library, asked: Iterable[Reference], remaining: frozenset[Reference], suppliers: set[Library]
    ) -> frozenset[Reference]:
        found = library.offered.intersection(asked)
        found |= self.supplied(library, [each for each in asked if each not in found] if found else asked)
        if found:
            suppliers.add(library)
        return remaining - found if found else remaining

    def check(self, user: Loaded, scope: dict[Library, Loaded], assumed: Sequence[str], lazy: bool) -> Fault | None:
        """What relocating one object would stop at. `scope` is in lookup order."""
        elf = user.library.elf
        missing = self.unresolved(user, scope)
        if missing and assumed:
            excuses = [pattern for pattern in map(driver_symbols, assumed) if pattern]
            missing = {ref for ref in missing if not any(pattern.match(ref[0]) for pattern in excuses)}
        if missing and self._libc.musl and self._libc.version >= (1, 2, 4):
            missing = {ref for ref in missing if not self._has_plain_twin(ref, scope)}
        stopped = self._stopped_lookups(user, scope)
        if not missing and not stopped:
            return None
        used = self._relocated(user, {*missing, *stopped}, lazy and not elf.binds_now)
        if not used:
            return None
        name, version = show(used[0][0]), used[0][1]
        provider = stopped.get(used[0])
        if (
            provider
            and provider.library.elf.symbols.version_indexes is None
            and self.supplied(provider.library, used[:1])
        ):
            return Fault(
                LoaderFault.VERSION,
                _CHECK_MATCH,
                provider.name,
                provider.path,
                user,
                provider,
                version or "",
                kills=True,
            )
        if self._libc.musl:
            message = f"Error relocating {user.path}: {name}: symbol not found"
        elif provider:
            comma = "," if self._libc.glibc_before(27) else ""
            message = (
                f"{user.path}: symbol {name}{comma} version {version} not defined in file {provider.name} "
                "with link time reference"
            )
        else:
            message = f"{user.path}: undefined symbol: {name}" + (f", version {version}" if version else "")
        return Fault(LoaderFault.SYMBOL, message, user=user, symbols=used)

    def holds_in_any_order(self, user: Loaded) -> bool:
        """Whether a passed check stands wherever the object has the same dependencies and suppliers."""
        providers = [user.dependencies.get(need.library) for need in user.library.elf.versions.needs]
        return not self._stops_at_named_file and all(
            each and each.library.elf.symbols.version_indexes is not None for each in providers
        )

    def _has_plain_twin(self, reference: Reference, scope: dict[Library, Loaded]) -> bool:
        """musl answers for `stat64` and its kin with the plain function, which it also offers."""
        name = reference[0]
        plain = name.removesuffix(b"64") if name != b"readdir64_r" else b"readdir_r"
        libc = [loaded for loaded in scope.values() if loaded.place.rule == "loader"]
        return plain != name and self.definer((plain, None), libc) is not None

    def _stopped_lookups(self, user: Loaded, scope: dict[Library, Loaded]) -> dict[Reference, Loaded]:
        """Versioned lookups that end badly on reaching the very file that their version names."""
        if not (self._stops_at_named_file or self._asserts_on_unversioned):
            return {}
        elf, stopped = user.library.elf, {}
        for need in elf.versions.needs:
            provider = user.dependencies.get(need.library)
            if provider is None or elf.symbols.version_indexes is None:
                continue
            aborts = self._asserts_on_unversioned and provider.library.elf.symbols.version_indexes is None
            if not aborts and not self._stops_at_named_file:
                continue
            numbers = elf.symbols.version_indexes
            asked = set(
                elf.symbols.references([i for i in elf.symbols.undefined if numbers[i] & 0x7FFF == need.number])
            )
            absent = asked - provider.library.offered
            absent -= self.supplied(provider.library, absent)
            order = list(scope.values())
            earlier = order[: order.index(provider)] if provider in order else order
            for reference in (asked - absent if aborts else set()) | (absent if self._stops_at_named_file else set()):
                if self.definer(reference, earlier) is None:
                    stopped[reference] = provider
        return stopped

    def _relocated(self, user: Loaded, references: Set[Reference], lazy: bool) -> list[Reference]:
        """Those of the references that a relocation would look up now, in the loader's order."""
        elf = user.library.elf
        undefined = elf.symbols.undefined
        wanted = {
            i: ref for i, ref in zip(undefined, elf.symbols.references(undefined), strict=True) if ref in references
        }
        deferred = {self._machine.jump_slot} if lazy else set()
        if lazy and self._libc.musl and self._machine.jump_slot:
            deferred.add(self._machine.jump_slot - 1)  # GLOB_DAT, in every ABI that musl runs on
        entries = sorted(relocations(elf.dynamic), key=lambda entry: self._libc.musl and not entry.in_plt)
        return list(dict.fromkeys(wanted[e.symbol] for e in entries if e.symbol in wanted and e.type not in deferred))
