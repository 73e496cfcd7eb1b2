"""Odd and hostile targets each get a clear outcome, and nothing of a target runs."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import abiscan
from abiscan.roots.host import HostRoot
from testdata.parts import ext, init_py, symlink, text
from tests.support import BROKEN, HEALTHY, command, loads, shown

ABISCAN = str(Path(sys.executable).with_name("abiscan"))


def snapshot(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in folder.rglob("*")}


def test_nothing_of_the_target_runs_or_changes(make, tmp_path):
    trace = tmp_path / "trace"
    python = f"import ctypes; open({str(trace)!r}, 'w').close(); ctypes.CDLL(None)\n"
    constructor = f'int creat(); __attribute__((constructor)) void c(void) {{ creat("{trace}", 0600); }}'
    decoys = [
        text(f"{name}.py", python) for name in ("sitecustomize", "cxxfilt", "click", "json", "resource", "pkg/__init__")
    ]
    built = make(
        ext(code=constructor),
        ext(path="pkg/bad$SUFFIX", init="PyInit_bad", uses="_Z4gonev"),
        text("a.pth", python),
        *decoys,
    )
    assert trace.exists(), "a real import does leave the trace"
    trace.unlink()
    before = snapshot(tmp_path)
    for arguments in (
        [built.prefix],
        ["."],
        ["why", "pkg._ext", "."],
        ["explain", "undefined symbol: _Z4gonev", "--python", built.prefix],
    ):
        assert command(*arguments, cwd=built.site).returncode in (0, 1)
    assert "gone()" in command(".", cwd=built.site).stdout
    assert snapshot(tmp_path) == before
    (built.site / "sitecustomize.py").rename(built.site / "dataclasses.py")  # Python itself would run that one
    before = snapshot(tmp_path)
    as_module = subprocess.run([sys.executable, "-m", "abiscan", "."], cwd=built.site, capture_output=True)
    assert as_module.returncode == command(built.prefix, env={"PYTHONPATH": str(built.site)}).returncode == 1
    assert snapshot(tmp_path) == before
    (built.prefix / "bin/python").unlink()
    (built.prefix / "bin/python").write_text(f"#!/bin/sh\ntouch {trace}\n")
    (built.prefix / "bin/python").chmod(0o755)
    assert "wrapper script" in command(built.prefix).stderr
    assert not trace.exists()


def test_loops_fifos_and_devices(make):
    built = make(
        *HEALTHY, symlink("pkg/loop", "."), symlink("pkg/up", "/"), symlink("pkg/self.abi3.so", "self.abi3.so")
    )
    os.mkfifo(built.site / "pkg/fifo.abi3.so")
    os.mkfifo(built.site / "pkg/fifo.py")
    os.mkfifo(built.site / "fifo.pth")
    (built.site / "pkg/zero.abi3.so").symlink_to("/dev/zero")
    report = built.scan()
    assert [loads(report, f"pkg.{name}") for name in ("_ext", "fifo", "zero", "self")] == [True, False, False, False]
    assert "fifo" in built.finding().headline.lower()


@pytest.mark.parametrize("form", ["text", "markdown", "github", "sarif", "json"])
def test_hostile_names_stay_text(form, make):
    name = b"lib\x1b[2J\n::error::x\xff```<img src=x>@all.so"
    built = make(ext("lib" + "x" * (len(name) - 6) + ".so"), name=os.fsdecode(b"env"))
    module = next(built.site.glob("pkg/_ext*"))
    module.write_bytes(module.read_bytes().replace(b"lib" + b"x" * (len(name) - 6) + b".so", name))
    done = command(built.prefix, "--format", form)
    assert done.returncode == 1
    assert "\x1b" not in done.stdout
    assert not any(line.startswith("::error::x") for line in done.stdout.splitlines())
    if form == "markdown":
        assert "<img" not in done.stdout.partition("````text")[0].replace("\\<", "")
    if form == "json":
        assert os.fsencode(json.loads(done.stdout)["findings"][0]["libraries"][0]) == name


SOURCES = {
    "python-2": "print 'hello'\nimport ctypes\nexec 'ctypes.CDLL(1)'\n",
    "nested": "import ctypes\nctypes.CDLL(" + "(" * 5000 + ")" * 5001 + "\nctypes.CDLL(" + "1+" * 30000 + "1)\n",
    "doubling": "import ctypes\ndef f(s): return f(s + s) + f([s, s]) + ctypes.CDLL\nf('ab')\n",
    "formats": "import ctypes\nctypes.CDLL('%999999999s' % 1, '{:999999999}'.format(1), 'a' * 10**10, 9**9**9)\n",
    "loops": "import ctypes\nr = range(99)\nwhile 1: [ctypes.CDLL for a in r for b in r for c in r for d in r]\n",
    "binary": "ctypes.CDLL\0\x01" * 1000,
}


@pytest.mark.parametrize("name", SOURCES)
def test_odd_source_is_no_obstacle(name, make):
    built = make(*BROKEN)
    (built.site / "pkg/__init__.py").write_text(SOURCES[name])
    assert command(built.prefix).returncode == 1


def test_a_file_that_vanishes_during_the_scan(make, monkeypatch):
    built = make(*HEALTHY, init_py("import ctypes"))

    def vanishing(method):
        def vanish(self, path):
            if path.endswith(("libalpha.so.1", "pkg/__init__.py")) and os.path.exists(path):
                os.unlink(path)
            return method(self, path)

        return vanish

    monkeypatch.setattr(HostRoot, "open", vanishing(HostRoot.open))
    monkeypatch.setattr(HostRoot, "read", vanishing(HostRoot.read))
    report = built.scan()
    assert (shown(report), [Path(each.path).name for each in report.skipped]) == (
        [("error", "missing-library")],
        ["__init__.py"],
    )


def test_unreadable_folders_are_listed_for_an_ordinary_user(make):
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("needs setpriv")
    built = make(*HEALTHY, text("secret/__init__.py", ""))
    # Root without these capabilities meets permissions as any user does.
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    (built.site / "secret").chmod(0)
    (built.site / "pkg/libs/libalpha.so.1").chmod(0)
    done = subprocess.run([*drop, ABISCAN, built.prefix], capture_output=True, text=True)
    (built.site / "secret").chmod(0o755)
    assert (done.returncode, done.stderr) == (1, "")
    assert "may not read pkg/libs/libalpha.so.1 and secret" in done.stdout


@pytest.mark.parametrize(
    ("closed", "mode", "status"),
    [
        ("lib", 0, 1),
        ("bin", 0, 2),
        ("pyvenv.cfg", 0, 2),
        ("SITE/pkg", 0o444, 1),
        ("SITE/pkg/__init__.py", 0, 1),
        ("SITE/pkg-1.0.dist-info/METADATA", 0, 0),
    ],
)
def test_what_an_import_may_not_read_is_no_pass(closed, mode, status, make):
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("needs setpriv")
    built = make(*HEALTHY, text("pkg/__init__.py", "from . import _ext\n"))
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    path = built.prefix / closed.replace("SITE", str(built.site))
    path.chmod(mode)
    done = subprocess.run([*drop, ABISCAN, built.prefix], capture_output=True, text=True)
    path.chmod(0o755)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stdout + done.stderr


def test_a_scan_does_without_its_own_compiled_dependency(make, tmp_path):
    built = make(*BROKEN, init_py("import ctypes\nfrom . import _ext"))
    (tmp_path / "stringzilla.py").write_text("raise ImportError('built for another Python')")
    without = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([ABISCAN, built.prefix, "--env", "PYTHONPATH="], capture_output=True, text=True, env=without)
    assert (done.returncode, done.stdout) == (1, command(built.prefix).stdout)


def test_few_open_files_are_enough(make):
    built = make(*HEALTHY)
    for number in range(400):
        shutil.copytree(built.site / "pkg", built.site / f"copy{number}")
    done = command(
        built.prefix, "--format=json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    )
    assert sum(each["loads"] for each in json.loads(done.stdout)["modules"] if "_ext" in each["name"]) == 401


def test_a_closed_pipe_keeps_the_exit_status(make):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([ABISCAN, make(*BROKEN).prefix], stdout=writing, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_leaves_no_scratch_files(number, status, tmp_path):
    (tmp_path / "skopeo").write_text(f"#!/bin/sh\ntouch {tmp_path}/started\nexec sleep 60\n")
    (tmp_path / "skopeo").chmod(0o755)
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": scratch}
        child = subprocess.Popen(
            [ABISCAN, "registry:app"],
            env=env,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while not (tmp_path / "started").exists() and child.poll() is None:
            time.sleep(0.02)
        assert os.listdir(scratch)
        child.send_signal(number)
        assert b"Traceback" not in child.communicate(timeout=30)[1]
        assert (child.returncode, os.listdir(scratch)) == (status, [])


def test_a_scan_needs_none_of_the_fragile_standard_modules(make):
    fragile = "{'ctypes', 'ssl', 'sqlite3', '_hashlib'}"
    code = f"import sys, abiscan; abiscan.scan(sys.argv[1]); print({fragile} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code, make(*BROKEN).prefix], capture_output=True, text=True).stdout
        == "set()\n"
    )


def test_the_report_is_frozen(make):
    with pytest.raises(AttributeError):
        make(*BROKEN).finding().severity = "note"
    with pytest.raises(abiscan.ScanError, match="no such file"):
        abiscan.scan("/absent")
