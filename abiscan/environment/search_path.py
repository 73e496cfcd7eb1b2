"""sys.path as `site` would leave it, short of running the code in .pth files."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from abiscan.environment.interpreter import VERSIONED, Interpreter
from abiscan.roots.base import System

_EDITABLE_FINDER = re.compile(r"import (__editable___\w+_finder)\b")
_MAPPING = re.compile(r"^MAPPING\b[^=\n]*= *(\{.*\})", re.MULTILINE)
_PAIR = re.compile(r"""['"]([\w.]+)['"]: *(['"])(.*?)\2""")


class SearchPath:
    def __init__(self, system: System, interpreter: Interpreter, extra: Sequence[str] = ()) -> None:
        self._system, self._interpreter = system, interpreter
        self.entries: list[str] = []
        self.sites: list[str] = []
        self.startup_code: list[tuple[str, str]] = []  # a .pth file and one of its import lines
        self.mappings: dict[str, str] = {}  # packages that an editable install's import hook serves
        self.added_by: dict[str, str] = {}  # the .pth file behind an entry or a mapped folder
        variable = system.variables.get("PYTHONPATH", "")
        for entry in (*(variable.split(":") if variable else ()), interpreter.stdlib, interpreter.dynload):
            self.add(entry)
        for site in self._site_folders():
            self.add_site(site)
        real = {system.root.realpath(entry) for entry in self.entries}
        self.entries[:0] = [entry for entry in extra if system.root.realpath(entry) not in real]

    def add(self, entry: str) -> str:
        entry = posixpath.normpath(self._system.absolute(entry))
        if entry not in self.entries and self._system.root.kind(entry):
            self.entries.append(entry)
        return entry

    def add_site(self, site: str) -> None:
        root = self._system.root
        if not root.is_dir(site) or root.realpath(site) in map(root.realpath, self.sites):
            return
        self.sites.append(site := self.add(site))
        for name in root.names(site):
            if name.endswith(".pth") and not name.startswith("."):
                self._read_pth(site, f"{site}/{name}")

    def stranded_sites(self) -> list[str]:
        """A venv's site-packages for other Pythons, when there is nothing in the one for its own."""
        root, interpreter = self._system.root, self._interpreter
        lib = f"{interpreter.prefix}/lib"
        if interpreter.venv is None or root.names(f"{lib}/python{interpreter.release}/site-packages"):
            return []
        sites = [f"{lib}/{name}/site-packages" for name in root.names(lib) if VERSIONED.fullmatch(name)]
        return [site for site in sites if root.names(site) and site not in self.entries]

    def _read_pth(self, site: str, path: str) -> None:
        root = self._system.root
        for line in root.text(path).splitlines():
            if finder := _EDITABLE_FINDER.match(line):
                mapping = _MAPPING.search(root.text(f"{site}/{finder[1]}.py"))
                for name, _, folder in _PAIR.findall(mapping[1]) if mapping else ():
                    self.mappings.setdefault(name, folder)
                    self.added_by[folder] = path
            elif line.startswith(("import ", "import\t")):
                self.startup_code.append((path, line))
            elif line.strip() and not line.startswith("#"):
                self.added_by.setdefault(self.add(posixpath.join(site, line.rstrip())), path)

    def _site_folders(self) -> Iterator[str]:
        interpreter, variables = self._interpreter, self._system.variables
        python, base = f"python{interpreter.release}", interpreter.base_prefix.rstrip("/")
        libs = dict.fromkeys([interpreter.stdlib.split("/")[-2], "lib"])
        if interpreter.venv is not None:
            yield from (f"{interpreter.prefix}/{lib}/{python}/site-packages" for lib in libs)
            if interpreter.venv.get("include-system-site-packages", "true").lower() != "true":
                return
        if not variables.get("PYTHONNOUSERSITE"):
            user_base = variables.get("PYTHONUSERBASE") or f"{variables.get('HOME', '/root')}/.local"
            yield f"{user_base}/lib/{python}/site-packages"
        # Debian and Fedora patch site.py to look in more places.
        patches = self._system.root.text(f"{interpreter.stdlib}/site.py")
        if "dist-packages" in patches:
            yield from (
                f"{base}/{lib}/dist-packages" for lib in (f"local/lib/{python}", "lib/python3", f"lib/{python}")
            )
            return
        for prefix in ["/usr/local", base] if base == "/usr" and "RPM_BUILD_ROOT" in patches else [base]:
            yield from (f"{prefix}/{lib}/{python}/site-packages" for lib in libs)
