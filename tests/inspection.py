"""Runs one check on one module of a venv, and the real import beside it."""

import subprocess

from abiscan.checks.base import LoadedModule
from abiscan.checks.binary import Binaries
from abiscan.environment.installation import Installation, Selection
from abiscan.python.runtime import Runtime
from abiscan.roots.base import System
from abiscan.roots.host import HostRoot


def inspect(check, prefix, name):
    runtime = Runtime(Installation(Selection(System(HostRoot(), {}, "/"), f"{prefix}/bin/python")))
    path = runtime.finder.find(name).origin
    module = LoadedModule(name, path, runtime.installation.catalogue.owner(path), runtime.process.attempt(path))
    return list(check(runtime, Binaries()).inspect(module))


def really_import(prefix, name):
    """Return whether the import works, and the last line that it prints."""
    done = subprocess.run([prefix / "bin/python", "-B", "-c", f"import {name}"], capture_output=True, text=True)
    return done.returncode == 0, done.stderr.strip().rpartition("\n")[2]
