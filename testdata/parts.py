"""The parts of a tiny environment, and what really happens on importing its module pkg._ext.

Paths are relative to site-packages. $PREFIX, $SITE and $SUFFIX expand when the environment is built.
"""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from testdata.toolchain import run

MODULE = "pkg._ext"
LOADS = None


def create_venvs(host, prefixes):
    for prefix in prefixes:
        if (prefix / "pyvenv.cfg").exists():
            shutil.rmtree(prefix)
        elif prefix.exists():
            sys.exit(f"{prefix} exists and is not a venv")
    run(host.python, "-m", "venv", "--without-pip", *prefixes)


class Venv:
    def __init__(self, host, prefix):
        self.host, self.prefix, self.env = host, prefix, {}
        self.site = next(prefix.glob("lib/python*/site-packages"))
        self.place("pkg/__init__.py").touch()

    def expand(self, text):
        for name, value in (("$PREFIX", self.prefix), ("$SITE", self.site), ("$SUFFIX", self.host.suffix)):
            text = text.replace(name, str(value))
        return text

    def place(self, path):
        path = self.site / self.expand(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_metadata(self):
        """pkg/, pkg.libs/ and pkg.pth belong to the distribution pkg, which requires all the others."""
        owned = {}
        for path in sorted(self.site.rglob("*")):
            if path.is_symlink() or path.is_file():
                owned.setdefault(path.relative_to(self.site).parts[0].split(".")[0], []).append(path)
        tag = "cp{0}{1}-cp{0}{1}-linux_{2}".format(*self.host.version, self.host.machine)
        for name, paths in owned.items():
            requires = "".join(f"Requires-Dist: {other}\n" for other in owned if name == "pkg" != other)
            info = self.site / f"{name}-1.0.dist-info"
            info.mkdir()
            (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{requires}")
            (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
            rows = [self.record_row(path) for path in [*paths, info / "METADATA", info / "WHEEL"]]
            (info / "RECORD").write_text("".join(rows) + f"{info.name}/RECORD,,\n")

    def record_row(self, path):
        if path.is_symlink():
            return f"{path.relative_to(self.site)},,\n"
        data = path.read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        return f"{path.relative_to(self.site)},sha256={digest},{len(data)}\n"


def lib(path, defines="", edits=(), **options):
    """A shared library. Its soname is its file name unless soname= says otherwise."""

    def make(venv):
        target = venv.place(path)
        expanded = {key: venv.expand(v) if isinstance(v, str) else v for key, v in options.items()}
        shutil.copy(venv.host.elf(**{"soname": target.name, "defines": defines, **expanded}), target)
        for edit in edits:
            edit(target)

    return make


def ext(needs="", path="pkg/_ext$SUFFIX", init="PyInit__ext", **options):
    return lib(path, needs=needs, init=init, soname=None, **options)


def text(path, content):
    return lambda venv: venv.place(path).write_text(venv.expand(content))


def directory(path):
    return lambda venv: venv.place(path).mkdir()


def symlink(path, target):
    return lambda venv: venv.place(path).symlink_to(venv.expand(target))


def hardlink(path, target):
    return lambda venv: os.link(venv.place(target), venv.place(path))


def env(**variables):
    return lambda venv: venv.env.update({name: venv.expand(value) for name, value in variables.items()})


def init_py(*lines, package="pkg"):
    """The package's __init__.py; it imports what the lines use, and defines HERE."""
    body = "\n".join(lines)
    header = "import os\n" + "".join(f"import {name}\n" for name in ("ctypes", "glob", "sys") if f"{name}." in body)
    return text(f"{package}/__init__.py", f"{header}\nHERE = os.path.dirname(__file__)\n{body}\n")


def cdll(path, mode=None):
    return f'ctypes.CDLL(os.path.join(HERE, "{path}"){f", mode={mode}" if mode else ""})'


def other_package(needs, **options):
    """A second package, `other`, that imports its own extension module."""
    parts = ext(needs, "other/_ext$SUFFIX", **options), text("other/__init__.py", "from . import _ext\n")
    return lambda venv: [part(venv) for part in parts]


def python_copy(entry, rpath):
    """Replace the venv's symlink by a copy of the interpreter with one more RPATH or RUNPATH entry."""

    def make(venv):
        real, copy = Path(venv.host.python).resolve(), venv.prefix / "bin/python"
        old = run("patchelf", "--print-rpath", real).strip().replace("$ORIGIN", str(real.parent))
        copy.unlink()
        shutil.copy(real, copy)
        run("patchelf", "--remove-rpath", copy)
        run("patchelf", *["--force-rpath"] * rpath, "--set-rpath", f"{old}:{entry}".strip(":"), copy)
        for alias in copy.parent.glob("python?*"):
            alias.unlink()
            alias.symlink_to("python")

    return make


def try_import(prefix, variables):
    """Really import the module. Returns (loads, error)."""
    done = subprocess.run(
        [prefix / "bin/python", "-B", "-c", f"import {MODULE}"],
        cwd=prefix,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=60,
    )
    if done.returncode == 0:
        return True, ""
    if done.returncode < 0:
        return False, f"signal {-done.returncode}"
    return False, done.stdout.strip().rpartition("\n")[2]


def build(host, prefix, parts, about):
    """Fill a fresh venv and return its entry for truth.json, with the mentions left to the caller."""
    venv = Venv(host, prefix)
    for part in parts:
        part(venv)
    venv.write_metadata()
    loads, error = try_import(prefix, venv.env)
    return {
        "name": prefix.name,
        "prefix": str(prefix),
        "env": venv.env,
        "module": MODULE,
        "loads": loads,
        "error": error,
        "mentions": [],
        "cwd": str(prefix),
        "about": about,
    }


class Scenario:
    def __init__(self, name, about, outcome, *parts, mentions=()):
        self.name, self.about, self.parts = name, about, parts
        self.expected = outcome and re.sub("[{}]", "", outcome)
        self.mentions = [*re.findall("{(.*?)}", outcome), *mentions] if outcome else []

    def build(self, host, out_dir):
        return build(host, out_dir / self.name, self.parts, self.about) | {"mentions": self.mentions}

    def agrees_with(self, truth):
        return truth["loads"] if self.expected is LOADS else self.expected in truth["error"]
