"""The ways in which glibc, musl, CPython, NumPy and torch word a native failure."""

import re
from typing import NamedTuple


class Form(NamedTuple):
    trigger: bytes  # what to search the log for
    code: str
    pattern: str  # reads the message around a hit; its groups are the fields of a LoggedFailure


_PATH = r"""(?<![^\s'"`(=:,\[])[^\s'"`(=:,\[]{1,400}"""
_FILE, _LIBRARY = rf"(?P<file>{_PATH})", rf"(?P<library>{_PATH})"
_SYMBOL, _VERSION = r"(?P<symbol>[\w.$]*\w)", r"(?P<version>[\w.]*\w)"
_NO_VERSION = rf"{_LIBRARY}: version [`'\u2018]?{_VERSION}[`'\u2019]? not found(?: \(required by (?P<file>[^\s)]+)\))?"

_BY_CODE = {
    "undefined-symbol": [
        (b"undefined symbol", rf"(?:{_FILE}: )?undefined symbol:\s+{_SYMBOL}(?:, version {_VERSION})?"),
        (
            b"not defined in file",
            rf"{_FILE}: (?:relocation error: )?symbol {_SYMBOL},? version {_VERSION} not defined in file {_LIBRARY}"
            r"(?: with link time reference)?",
        ),
        (b"Error relocating ", rf"Error relocating {_FILE}: {_SYMBOL}: symbol not found"),
    ],
    "missing-version": [(b"not found (required", _NO_VERSION), (b"' not found", _NO_VERSION)],
    "missing-library": [
        (b"cannot open shared", rf"{_LIBRARY}: cannot open shared object file(?:: No such file or directory)?"),
        (
            b" shared library",
            rf"Error loading shared library {_LIBRARY}: [A-Za-z ]*[a-z](?: \(needed by (?P<file>[^\s)]+)\))?",
        ),
        (b"in the system path", r"(?P<library>lib\w+\.so)[.*\[\]0-9-]* not found in the system path"),
        (b" shared library", r"Error: Unable to find (?P<library>[-\w]+) shared library"),
        (b"library not found", r"Error: (?P<name>\w+) library not found"),
    ],
    "damaged-file": [
        (b"ELF", rf"{_FILE}: (?P<name>invalid ELF header|ELF (?:load command|file) [-/A-Za-z ]*(?:aligned|id|endian))"),
        (b"file too short", rf"{_FILE}: (?P<name>file too short)"),
    ],
    "wrong-platform": [
        (b"ELF", rf"{_FILE}: (?P<name>wrong ELF class: ELFCLASS\d\d)"),
        (b"was compiled for Python", r"module was compiled for Python (?P<version>[\d.]*\d)"),
    ],
    "executable-stack": [(b"executable stack", rf"{_LIBRARY}: cannot enable executable stack")],
    "static-tls": [
        (b"static TLS block", rf"{_LIBRARY}: cannot allocate memory in static TLS block"),
        (b"Error relocating ", rf"Error relocating {_FILE}: \S* initial-exec TLS resolves to [a-z ]* in {_LIBRARY}"),
    ],
    "unsupported-cpu": [(b"CPU ISA level", rf"{_FILE}: CPU ISA level is lower than required")],
    "no-init-function": [(b"export function", r"does not define module export function \((?P<name>\w+)\)")],
    "numpy-abi": [
        (b"API not found", r"_ARRAY_API not found"),
        (b"compiled against", r"module (?:was )?compiled against (?:NumPy C-)?(?P<name>A[BP]I) version 0x\w+"),
        (b"compiled using NumPy", r"A module that was compiled using NumPy 1\.x"),
        (b" size changed", r"(?<!Warning: )numpy\.(?P<name>\w+) size changed, may indicate binary incompatibility"),
        (b"failed to import", r"numpy\._?core\.(?:multiarray|umath) failed to import"),
    ],
    "extension-not-loaded": [
        (b" does not exist", r"operator (?P<name>\w+)::\w+ does not exist"),
        (b"No such operator", r"No such operator (?P<name>\w+)::\w+"),
        (b"custom C++ ops", r"Couldn.t load custom C\+\+ ops"),
        (b"C++/CUDA extensions", r"(?P<name>xFormers) can.t load C\+\+/CUDA extensions"),
        (b"load this library", r"Could not load this library: (?P<file>[^\s'\"]+)"),
    ],
    "missing-file": [
        (b"No module named", r"No module named ['\"\u2018]?(?P<name>\w+(?:\.\w+)+|_\w+)"),
        (
            b"cannot import name",
            r"cannot import name '(?P<symbol>_C|_ext|_imaging|_\w*(?:cuda|ops|native))' "
            r"from (?:partially initialized module )?'(?P<name>[\w.]+)'",
        ),
    ],
}
FORMS = [Form(trigger, code, pattern) for code, forms in _BY_CODE.items() for trigger, pattern in forms]

# Ordinary logs are full of these triggers, so a hit counts only with more of the message near it.
CONTEXT = {
    b"' not found": re.compile(rb"version [^ ]{1,30}' not found"),
    b"ELF": re.compile(rb"ELF (?:header|load|file|class)"),
    b" does not exist": re.compile(rb"::\w+ does"),
}
