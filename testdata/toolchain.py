"""Compiles tiny shared objects from one-line descriptions.

defines="f g@@V2 g@V1 tls:t"    what an object exports (@@ default version, @ hidden version)
needs="libx.so.1(f g@V1) liby"  its DT_NEEDED entries, each with the symbols that it takes from
                                that library as the library was at link time (a throw-away stub)
uses="f weak:g"                 references that no library satisfied at link time
"""

import hashlib
import json
import re
import subprocess
import threading
from pathlib import Path

DEFINITIONS = {
    "func": "int NAME(void) { return 1; }",
    "weak": "__attribute__((weak)) int NAME(void) { return 1; }",
    "hidden": '__attribute__((visibility("hidden"))) int NAME(void) { return 1; }',
    "protected": '__attribute__((visibility("protected"))) int NAME(void) { return 1; }',
    "data": "int NAME = 1;",
    "tls": "__thread int NAME = 1;",
    "unique": 'int NAME = 1; __asm__(".type NAME, %gnu_unique_object");',
    "zero": '__asm__(".globl NAME; .set NAME, 0");',
    "ifunc": "static int real_NAME(void) { return 1; }"
    " static void *pick_NAME(void) { return real_NAME; }"
    ' int NAME(void) __attribute__((ifunc("pick_NAME")));',
}
REFERENCES = {
    "func": "int NAME(void); LOCAL int use_NAME(void) { return NAME(); }",
    "weak": "__attribute__((weak)) int NAME(void); LOCAL void *use_NAME(void) { return NAME; }",
    "address": "int NAME(void); LOCAL void *use_NAME(void) { return NAME; }",
    "data": "extern int NAME; LOCAL int use_NAME(void) { return NAME; }",
    "tls": "extern __thread int NAME; LOCAL int use_NAME(void) { return NAME; }",
    "ie": 'extern __thread int NAME __attribute__((tls_model("initial-exec")));'
    " LOCAL int use_NAME(void) { return NAME; }",
}
STUB_KIND = {"data": "data", "tls": "tls", "ie": "tls"}  # how a stub defines a referenced symbol
MODULE_SOURCE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_ext"};
VISIBILITY PyObject *INIT(void) { return PyModuleDef_Init(&definition); }
"""
PROBE = """
import json, os, sys, sysconfig
print(json.dumps([sys.executable, sys.version_info[:2], sysconfig.get_config_var("EXT_SUFFIX"),
    sysconfig.get_paths()["include"], os.confstr("CS_GNU_LIBC_VERSION"), os.uname().machine]))
"""


def run(*command, stdin=""):
    command = [str(word) for word in command]
    done = subprocess.run(command, input=stdin, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}\n{done.stderr}")
    return done.stdout


def parse_symbol(text):
    """'weak:f@@V1' -> ('weak', 'f', '@@', 'V1')"""
    kind, name, at, version = re.fullmatch(r"(?:(\w+):)?(\w+)(@{0,2})([\w.]*)", text).groups()
    return kind or "func", name, at, version


class Host:
    """The interpreter under test, and the link-time files that all scenarios share."""

    def __init__(self, python, scratch):
        facts = json.loads(run(python, "-c", PROBE))
        self.python, version, self.suffix, self.include, libc, self.machine = facts
        self.version = tuple(version)
        self.glibc = tuple(int(n) for n in libc.split()[1].split(".")[:2])
        self.scratch = Path(scratch)
        self._locks = {}

    def shared_file(self, key, suffix, make):
        path = self.scratch / (hashlib.sha1(repr(key).encode()).hexdigest() + suffix)
        with self._locks.setdefault(path, threading.Lock()):
            if not path.exists():
                make(path)
        return path

    def init_object(self, init):
        kind, name, _, _ = parse_symbol(init)
        visibility = '__attribute__((visibility("hidden")))' if kind == "hidden" else ""
        command = ["gcc", "-c", "-fPIC", f"-I{self.include}", f"-DINIT={name}", f"-DVISIBILITY={visibility}"]
        return self.shared_file(init, ".o", lambda to: run(*command, "-o", to, "-xc", "-", stdin=MODULE_SOURCE))

    def stub(self, soname, references):
        defines = sorted(
            f"{STUB_KIND.get(kind, 'func')}:{name}{at * 2}{version}"
            for kind, name, at, version in map(parse_symbol, references)
        )
        return self.elf(soname=soname, defines=" ".join(defines), libc=False)

    def elf(self, **options):
        return self.shared_file(sorted(options.items()), ".so", lambda to: self.link(to, **options))

    def link(
        self,
        path,
        soname=None,
        defines="",
        needs="",
        uses="",
        nodes="",
        rpath=None,
        runpath=None,
        init=None,
        flags="",
        code="",
        language="c",
        libc=True,
        output="-shared",
    ):
        """Write one ELF object. `nodes` gives the order of version nodes and may add empty ones."""
        source = ['#define LOCAL __attribute__((visibility("hidden")))', code]
        references, nodes, inputs = uses.split(), nodes.split(), []
        for needed, symbols in re.findall(r"([^\s(]+)(?:\(([^)]*)\))?", needs):
            inputs.append(self.stub(needed, symbols.split()))
            references += symbols.split()
        for kind, name, _, _ in map(parse_symbol, references):
            source.append(REFERENCES[kind].replace("NAME", name))
        for index, (kind, name, at, version) in enumerate(map(parse_symbol, defines.split())):
            source.append(DEFINITIONS[kind].replace("NAME", f"impl_{index}" if at else name))
            if at:
                source.append(f'__asm__(".symver impl_{index}, {name}{at}{version}");')
                nodes.append(version)

        compiler = "g++" if language == "c++" else "gcc"
        command = [
            compiler,
            output,
            "-fPIC",
            "-pipe",
            "-w",
            "-fno-builtin",
            "-fno-use-linker-plugin",
            "-Wl,--no-as-needed,-z,lazy,--hash-style=gnu",
            *flags.split(),
        ]
        if nodes:
            script = "".join(f"{node} {{ local: impl_*; }};\n" for node in dict.fromkeys(nodes))
            command += [f"-Wl,--version-script={self.shared_file(script, '.map', lambda to: to.write_text(script))}"]
        if soname:
            command += ["-Xlinker", f"-soname={soname}"]
        if rpath is not None:
            command += ["-Wl,--disable-new-dtags", "-Xlinker", f"-rpath={rpath}"]
        if runpath is not None:
            command += ["-Wl,--enable-new-dtags", "-Xlinker", f"-rpath={runpath}"]
        if not libc:
            command += ["-nostdlib"]
        if init:
            inputs.append(self.init_object(init))
        run(*command, "-o", path, "-x", language, "-", "-x", "none", *inputs, stdin="\n".join(source) + "\n")
