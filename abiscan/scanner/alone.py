"""Every native file of an environment, each tried alone in a fresh interpreter."""

import posixpath
import sys
from collections.abc import Callable
from functools import cached_property
from itertools import chain

from abiscan.checks.base import LoadedModule
from abiscan.checks.module_init import is_module
from abiscan.checks.registry import Checks
from abiscan.data.packages import FRAMEWORKS
from abiscan.environment.distribution import Distribution
from abiscan.environment.inventory import NativeFile, native_file
from abiscan.loader.library import Refusal
from abiscan.loader.objects import Fault, Load
from abiscan.loader.process import RTLD_NOW, Process
from abiscan.python.results import ModuleFault
from abiscan.python.runtime import Runtime
from abiscan.roots.host import HostRoot
from abiscan.scanner.benefit import preload_libraries
from abiscan.scanner.entry import Entry
from abiscan.scanner.workers import share, spare_processors

_MODULES_WORTH_A_FORK = 40


class Census:
    def __init__(self, runtime: Runtime, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is other work for this process, to be done while workers try modules."""
        self._runtime, self._catalogue = runtime, runtime.installation.catalogue
        self.files = runtime.installation.inventory.files
        self.entries: dict[str, Entry] = {}  # by path
        self.modules: dict[str, Entry] = {}  # by import name
        self.shadowed: list[tuple[str, NativeFile]] = []  # names that lead to Python source instead
        self.absent: dict[str, Entry] = {}  # modules that import cannot find
        self.gone: dict[str, Distribution] = {}  # recorded files that the disk lacks
        self._checks = Checks(runtime)
        self._claims: dict[str, list[NativeFile]] = {}
        for file in self.files:
            if file.module:
                self._claims.setdefault(file.module, []).append(file)
        self._add_modules(meanwhile)
        self._add_gone()
        for name, entry in self.modules.items():
            package, _, last = name.rpartition(".")
            # Tools that freeze programs ship the standard library's modules as data, in a folder with no __init__.
            if package and last in sys.stdlib_module_names and entry.unit == name:
                entry.is_entry_point = False

    @cached_property
    def by_name(self) -> dict[str, list[NativeFile]]:
        found: dict[str, list[NativeFile]] = {}
        for file in self.files:
            found.setdefault(file.name, []).append(file)
        return found

    def entry(self, path: str, module: str | None, package: str) -> Entry:
        if path not in self.entries:
            owner = self._catalogue.owner(path) or self._catalogue.python
            self.entries[path] = Entry(path, module, self._runtime.finder.unit(module or package), owner)
        return self.entries[path]

    def attempt(self, entry: Entry, process: Process, flags: int = RTLD_NOW) -> None:
        load = process.attempt(entry.path, flags)
        later = self.faults_after_loading(entry.module, entry.path, load) if entry.module and not load.faults else ()
        entry.record(process, load, load.faults or later)

    def faults_after_loading(self, name: str, path: str, load: Load) -> list[Fault]:
        """What CPython and the module's own start-up check."""
        if not load.scope:
            return []
        owner = self._catalogue.owner(path) or self._catalogue.python
        found = self._checks.inspect(LoadedModule(name, path, owner, load))
        if entry := self.entries.get(path):
            entry.warning = found.suspicion.fault if found.suspicion else None
            entry.undecided = found.gap.reason if found.gap else entry.undecided
        return list(found.faults)

    def _add_modules(self, meanwhile: Callable[[], None]) -> None:
        """One distribution at a time, and in a large environment on every processor."""
        runtime, groups = self._runtime, dict[Distribution | None, list[str]]()
        for name, files in self._claims.items():
            groups.setdefault(self._catalogue.owner(files[0].path), []).append(name)
        # Traces will need the frameworks' libraries in this process anyway.
        kept = {
            each: groups.pop(each)
            for each in list(groups)
            if each and FRAMEWORKS.keys() & {each.name, *each.required_names}
        }
        standard = groups.pop(self._catalogue.python, [])
        tasks = sorted(groups.values(), key=len, reverse=True)
        tasks += [standard[start : start + 6] for start in range(0, len(standard), 6)]

        def first() -> None:
            for owner, names in kept.items():
                self._add_group(names)
                for path in owner.shared_objects:  # read now what add_libraries will want
                    runtime.linker.shelf.get(path)
            meanwhile()

        is_worth_it = len(self._claims) >= _MODULES_WORTH_A_FORK and isinstance(runtime.root, HostRoot)
        delivered = share(len(tasks), lambda n: self._add_group(tasks[n]), spare_processors() * is_worth_it, first)
        for name, path, brings, links in chain.from_iterable(delivered.values()):
            entry = self.modules[name] = self.entry(path, name, self._claims[name][0].package)
            entry.process, entry.brings, entry.links = runtime.process, brings, links
        self.entries = dict(sorted(self.entries.items()))  # whoever did the work, the report is the same

    def _add_group(self, names: list[str]) -> list[tuple[object, ...]] | None:
        """Returns the modules in brief, if there is nothing more to say about any of them."""
        unreadable = self._runtime.linker.shelf.unreadable
        before = len(self.shadowed), len(unreadable)
        for name in names:
            self._add_module(name)
        entries = [self.modules[name] for name in names if name in self.modules]
        if before != (len(self.shadowed), len(unreadable)) or any(e.complaints or e.absent_drivers for e in entries):
            return None
        return [(entry.module, entry.path, entry.brings, entry.links) for entry in entries]

    def _add_module(self, name: str) -> None:
        runtime, files = self._runtime, self._claims[name]
        spec = runtime.finder.find(name)
        if spec and spec.origin and spec.is_extension:
            file = next((file for file in files if file.path == spec.origin), None)
            if file and is_module(runtime, name, file):
                entry = self.modules[name] = self.entry(file.path, name, file.package)
                self.attempt(entry, runtime.process)
        elif spec and spec.origin:
            if tagged := [file for file in files if file.suffix != ".so"]:
                self.shadowed.append((name, tagged[0]))
        elif file := next(filter(self._is_visible, files), None):
            if file.suffix in runtime.finder.extension_suffixes and not self._is_stranded(file):
                reason = f"{file.path}: cannot open shared object file: No such file or directory"
                self._add_absent(name, file, Fault(ModuleFault.MISSING_FILE, reason, path=file.path))
            else:
                self._add_absent(name, file, Fault(ModuleFault.PLATFORM, f"No module named {name!r}", path=file.path))

    def _add_absent(self, name: str, file: NativeFile, fault: Fault) -> None:
        entry = self.modules[name] = self.absent[name] = self.entry(file.path, name, file.package)
        entry.faults = [fault]
        if self._is_stranded(file):
            entry.breaks = name.partition(".")[0]

    def _is_stranded(self, file: NativeFile) -> bool:
        return file.path.startswith(tuple(f"{site}/" for site in self._runtime.installation.stranded))

    def _is_visible(self, file: NativeFile) -> bool:
        """False for a file in a copy of a package that an earlier one on sys.path hides."""
        parts = file.package.split(".") if file.package else []
        for length in range(len(parts), 0, -1):
            if package := self._runtime.finder.find(".".join(parts[:length])):
                return file.path.startswith(tuple(f"{folder}/" for folder in package.locations))
        return True

    def _add_gone(self) -> None:
        catalogue, root = self._catalogue, self._runtime.root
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
            if name and name not in self.modules and not ((spec := self._runtime.finder.find(name)) and spec.origin):
                self._add_absent(name, file, Fault(ModuleFault.MISSING_FILE, f"No module named {name!r}", path=path))
            elif not name:
                message = f"{path}: cannot open shared object file: No such file or directory"
                self.entry(path, None, file.package).faults = [Fault(ModuleFault.MISSING_FILE, message, path=path)]

    def add_named_files(self) -> None:
        """A library that the user names is judged, unless a module that loads it shows that it works."""
        for file in self.files:
            if self._runtime.installation.is_named(file.path) and file.path not in self.entries:
                users = [entry for entry in self.modules.values() if file.name in (entry.brings or ())]
                if not users or any(user.faults for user in users):
                    self.attempt(
                        entry := self.entry(file.path, None, file.package), process := self._runtime.process.fork()
                    )
                    if entry.missing and not entry.unit and preload_libraries(self.by_name, entry, process):
                        self.attempt(entry, process)

    def add_libraries(self, may_open: Callable[[str, list[NativeFile]], bool]) -> None:
        """Those that no module needs. `may_open` says whether a package could open any of its own."""
        runtime, by_unit = self._runtime, dict[str, list[NativeFile]]()
        needed = {name for entry in self.modules.values() for name in entry.brings or ()}
        for file in self.files:
            is_known = file.path in self.entries or file.module in self.modules or file.name in needed
            if file.package and not is_known and self._is_visible(file):
                by_unit.setdefault(runtime.finder.unit(file.package), []).append(file)
        libraries = [file for unit, files in by_unit.items() if may_open(unit, files) for file in files]
        for file in libraries:
            library = runtime.linker.shelf.get(file.path)
            needed.update(() if isinstance(library, Refusal) else library.elf.needed)
        for file in libraries:
            if file.name not in needed:
                self.attempt(self.entry(file.path, None, file.package), runtime.process)
