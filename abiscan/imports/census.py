"""Every native file of an environment, each tried alone in a fresh interpreter."""

import posixpath
import sys
from collections.abc import Callable
from functools import cached_property

from abiscan.data.packages import FRAMEWORKS
from abiscan.elf.magic import machine_of, system_of
from abiscan.environment.distribution import Distribution
from abiscan.environment.inventory import NativeFile, native_file
from abiscan.environment.wheel_tags import Platform, of_tag, wheel_differences
from abiscan.imports.entry import Entry
from abiscan.imports.numpy_check import NumpyCheck
from abiscan.imports.target import Target
from abiscan.imports.workers import share, spare_processors
from abiscan.loader.library import Effect, Library, Refusal
from abiscan.loader.objects import Cause, Fault, Load
from abiscan.loader.process import RTLD_NOW, Process
from abiscan.roots.host import HostRoot

_MODULES_WORTH_A_FORK = 40
_SEARCHED_BYTES = 64 << 20


class Census:
    def __init__(self, target: Target, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is other work for this process, to be done while workers try modules."""
        self._target, self._catalogue = target, target.installation.catalogue
        self.files = target.installation.inventory.files
        self.entries: dict[str, Entry] = {}  # by path
        self.modules: dict[str, Entry] = {}  # by import name
        self.shadowed: list[tuple[str, NativeFile]] = []  # names that lead to Python source instead
        self.absent: dict[str, Entry] = {}  # modules that import cannot find
        self.gone: dict[str, Distribution] = {}  # recorded files that the disk lacks
        self.numpy = NumpyCheck(target)
        self._add_modules(meanwhile)
        self._add_gone()
        for name, entry in self.modules.items():
            package, _, last = name.rpartition(".")
            # Tools that freeze programs ship the standard library's modules as data, in a folder with no __init__.
            if package and last in sys.stdlib_module_names and entry.unit == name:
                entry.is_entry_point = False

    def _add_modules(self, meanwhile: Callable[[], None]) -> None:
        """One distribution at a time, and in a large environment on every processor."""
        target, claims = self._target, dict[str, list[NativeFile]]()
        for file in self.files:
            if file.module:
                claims.setdefault(file.module, []).append(file)
        groups: dict[Distribution | None, list[str]] = {}
        for name, files in claims.items():
            groups.setdefault(self._catalogue.owner(files[0].path), []).append(name)
        # Traces will need the frameworks' libraries in this process anyway.
        kept = {
            owner for owner in groups if owner and not FRAMEWORKS.keys().isdisjoint({owner.name, *owner.required_names})
        }
        standard = groups.pop(self._catalogue.python, [])
        tasks = sorted((names for owner, names in groups.items() if owner not in kept), key=len, reverse=True)
        tasks += [standard[start : start + 6] for start in range(0, len(standard), 6)]

        def add(names: list[str]) -> list[tuple[object, ...]] | None:
            """The modules, if there is nothing more to say about any of them."""
            before = len(self.shadowed), len(target.linker.shelf.unreadable)
            for name in names:
                self._add_module(name, claims[name])
            entries = [self.modules[name] for name in names if name in self.modules]
            self.numpy.check(entries)
            if before != (len(self.shadowed), len(target.linker.shelf.unreadable)):
                return None
            if any(entry.faults or entry.warning or entry.absent_drivers for entry in entries):
                return None
            return [
                (entry.module or "", entry.path, claims[entry.module or ""][0].package, entry.brings, entry.links)
                for entry in entries
            ]

        def first() -> None:
            for owner in groups:
                if owner in kept:
                    add(groups[owner])
                    for path in owner.shared_objects if owner else ():  # read now what add_libraries will want
                        target.linker.shelf.get(path)
            meanwhile()

        is_worth_it = len(claims) >= _MODULES_WORTH_A_FORK and isinstance(target.root, HostRoot)
        for sound in share(
            len(tasks), lambda number: add(tasks[number]), spare_processors() * is_worth_it, first
        ).values():
            for name, path, package, brings, links in sound:
                entry = self.modules[name] = self.entry(path, name, package)
                entry.process, entry.brings, entry.links = target.process, brings, links
        self.entries = dict(sorted(self.entries.items()))  # whoever did the work, the report is the same

    @cached_property
    def by_name(self) -> dict[str, list[NativeFile]]:
        found: dict[str, list[NativeFile]] = {}
        for file in self.files:
            found.setdefault(file.name, []).append(file)
        return found

    def entry(self, path: str, module: str | None, package: str) -> Entry:
        if path not in self.entries:
            owner = self._catalogue.owner(path) or self._catalogue.python
            self.entries[path] = Entry(path, module, self._target.finder.unit(module or package), owner)
        return self.entries[path]

    def attempt(self, entry: Entry, process: Process, flags: int = RTLD_NOW) -> None:
        load = process.attempt(entry.path, flags)
        later = self.faults_after_loading(entry.module, entry.path, load) if entry.module and not load.faults else ()
        entry.record(process, load, load.faults or later)

    def faults_after_loading(self, name: str, path: str, load: Load) -> list[Fault]:
        """What CPython and the module's own start-up check."""
        if load.scope and not self._has_init(name, load):
            message = f"dynamic module does not define module export function ({_init_names(name)[0]})"
            return [Fault(Cause.NO_INIT, message, _init_names(name)[0], path)]
        fault = self.numpy.faults.get(path) or (
            self._python_mismatch(path, load) if path.endswith(f"/{name.rpartition('.')[2]}.so") else None
        )
        return [fault] if fault else []

    def built_for(self, path: str) -> Platform:
        """What a file's name and first bytes say."""
        named = of_tag("." + path.rpartition("/")[2].partition(".")[2])
        try:
            head = self._target.root.open(path).read(0, 64)
        except OSError:
            return named
        library = self._target.linker.shelf.get(path)
        needed = " ".join(library.elf.needed) if isinstance(library, Library) else ""
        libc = "musl" if "libc.musl-" in needed else "glibc" if "libc.so.6" in needed else named.libc
        return Platform(system_of(head) or named.system, machine_of(head) or named.machine, libc, named.python)

    def is_foreign(self, distribution: Distribution) -> bool:
        return bool(wheel_differences(distribution.tags, self._target.platform))

    def _has_init(self, name: str, load: Load) -> bool:
        names = _init_names(name)[: 2 if self._target.installation.interpreter.version >= (3, 15) else 1]
        return any(self._target.linker.binder.definer((init.encode(), None), load.scope) for init in names)

    def _python_mismatch(self, path: str, load: Load) -> Fault | None:
        """A bare `.so` says nothing of its Python, but its wheel does, and pybind11 checks."""
        entry, own = self.entries.get(path), self._target.platform.python or ""
        if entry is None or not load.scope or not self.is_foreign(entry.distribution):
            return None
        built = {of_tag(abi).python for _, abi, _ in entry.distribution.tags}
        if None in built or own in built:
            return None
        message = f"Python version mismatch: module was compiled for Python {min(map(str, built))}"
        if b"Python version mismatch" in load.scope[0].library.elf.layout.blob.read(0, _SEARCHED_BYTES):
            return Fault(Cause.PLATFORM, message, path=path)
        entry.warning = Fault(Cause.PLATFORM, "", path=path)
        return None

    def _add_module(self, name: str, files: list[NativeFile]) -> None:
        target = self._target
        spec = target.finder.find(name)
        if spec and spec.origin and spec.is_extension:
            file = next((file for file in files if file.path == spec.origin), None)
            if file and self._is_module(name, file):
                entry = self.modules[name] = self.entry(file.path, name, file.package)
                self.attempt(entry, target.process)
        elif spec and spec.origin:
            if tagged := [file for file in files if file.suffix != ".so"]:
                self.shadowed.append((name, tagged[0]))
        elif file := next(filter(self._is_visible, files), None):
            if file.suffix in target.finder.extension_suffixes and not self._is_stranded(file):
                reason = f"{file.path}: cannot open shared object file: No such file or directory"
                self._add_absent(name, file, Fault(Cause.MISSING_FILE, reason, path=file.path))
            else:
                self._add_absent(name, file, Fault(Cause.PLATFORM, f"No module named {name!r}", path=file.path))

    def _add_absent(self, name: str, file: NativeFile, fault: Fault) -> None:
        entry = self.modules[name] = self.absent[name] = self.entry(file.path, name, file.package)
        entry.faults = [fault]
        if self._is_stranded(file):
            entry.breaks = name.partition(".")[0]

    def _is_stranded(self, file: NativeFile) -> bool:
        return file.path.startswith(tuple(f"{site}/" for site in self._target.installation.stranded))

    def _is_visible(self, file: NativeFile) -> bool:
        """False for a file in a copy of a package that an earlier one on sys.path hides."""
        parts = file.package.split(".") if file.package else []
        for length in range(len(parts), 0, -1):
            if package := self._target.finder.find(".".join(parts[:length])):
                return file.path.startswith(tuple(f"{folder}/" for folder in package.locations))
        return True

    def _is_module(self, name: str, file: NativeFile) -> bool:
        """Plain libraries are named like modules too."""
        if file.suffix != ".so":
            return True
        library = self._target.linker.shelf.get(file.path)
        if isinstance(library, Library):
            return bool(
                self._target.linker.binder.supplied(library, [(init.encode(), None) for init in _init_names(name)])
            )
        if library.effect is Effect.SKIPPED or self.built_for(file.path).system:
            owner = self._catalogue.owner(file.path)
            if owner is None or not self.is_foreign(owner):
                return False  # shipped for another platform on purpose
        return not name.rpartition(".")[2].startswith("lib")

    def _add_gone(self) -> None:
        catalogue, root = self._catalogue, self._target.root
        present = {file.path for file in self.files}
        for path, (owner, *_) in catalogue.claims.items():
            if path in present or root.kind(path) or catalogue.by_name[owner.name] is not owner:
                continue
            if sum(other.name == owner.name and other.site == owner.site for other in catalogue.all) > 1:
                continue  # the stale record of an earlier release
            if (conda := catalogue.conda_package(owner)) and path not in conda.files:
                continue
            self.gone[path] = owner
            folders = posixpath.dirname(path).removeprefix(owner.site).split("/")[1:]
            importable = path.startswith(f"{owner.site}/") and all(map(str.isidentifier, folders))
            file = native_file(path, ".".join(folders) if importable else "", importable)
            name = file.module if file.suffix != ".so" or not posixpath.basename(path).startswith("lib") else None
            if name and name not in self.modules and not ((spec := self._target.finder.find(name)) and spec.origin):
                self._add_absent(name, file, Fault(Cause.MISSING_FILE, f"No module named {name!r}", path=path))
            elif not name:
                message = f"{path}: cannot open shared object file: No such file or directory"
                self.entry(path, None, file.package).faults = [Fault(Cause.MISSING_FILE, message, path=path)]

    def add_libraries(self, may_open: Callable[[str, list[NativeFile]], bool]) -> None:
        """Those that no module needs. `may_open` says whether a package could open any of its own."""
        target, by_unit = self._target, dict[str, list[NativeFile]]()
        needed = {name for entry in self.modules.values() for name in entry.brings or ()}
        for file in self.files:
            is_known = file.path in self.entries or file.module in self.modules or file.name in needed
            if file.package and not is_known and self._is_visible(file):
                by_unit.setdefault(target.finder.unit(file.package), []).append(file)
        libraries = [file for unit, files in by_unit.items() if may_open(unit, files) for file in files]
        for file in libraries:
            library = target.linker.shelf.get(file.path)
            needed.update(() if isinstance(library, Refusal) else library.elf.needed)
        for file in libraries:
            if file.name not in needed:
                self.attempt(self.entry(file.path, None, file.package), target.process)


def _init_names(module: str) -> tuple[str, str]:
    last = module.rpartition(".")[2]
    if last.isascii():
        return f"PyInit_{last}", f"PyModExport_{last}"
    coded = last.encode("punycode").decode().replace("-", "_")
    return f"PyInitU_{coded}", f"PyModExportU_{coded}"
