"""Editable installs, start-up files and unusual interpreters."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from packaging.tags import parse_tag, sys_tags

import abiscan
from abiscan.environment.installation import Installation, Selection
from abiscan.environment.interpreter import Interpreter
from abiscan.environment.tags import Platform, why_refused
from abiscan.roots.base import System
from abiscan.roots.host import HostRoot
from testdata.parts import ext, text
from tests.support import BROKEN, HEALTHY, command, loads, shown, wheel_of
from tests.test_environment import real_path

STDLIB = sysconfig.get_path("stdlib")
PYTHON = os.path.basename(STDLIB)
INIT, BUILT = "$PREFIX/src/mine/__init__.py", "$PREFIX/build/_ext$SUFFIX"
PLAN = {
    "targets": {BUILT: {"destination": "{py_platlib}/mine/_ext$SUFFIX"}},
    "python": {INIT: {"destination": "{py_platlib}/mine/__init__.py"}},
}
# The end of the module that each back end writes, and where its extension lies.
HOOKS = {
    "editables": (f"F.install()\nF.map_module('mine', '{INIT}')", "$PREFIX/src/mine/_ext$SUFFIX"),
    "scikit-build-core-0.9": (
        f"install({{'mine': '{INIT}'}}, {{'mine._ext': 'mine/_ext$SUFFIX'}}, None, False, True, [], [])",
        "mine/_ext$SUFFIX",
    ),
    "scikit-build-core": (
        f"install({{'mine': '{INIT}'}}, {{'mine._ext': '{BUILT}'}}, {{'mine': ['$PREFIX/src/mine']}}, ['mine'], None)",
        BUILT,
    ),
    "scikit-build-core-in-place": ("install_inplace(['mine'], ['$PREFIX/src'], None)", "$PREFIX/src/mine/_ext$SUFFIX"),
    "meson-python": ("f = MesonpyMetaFinder(\n 'mine',\n {'mine'},\n '$PREFIX/build',\n ['ninja'],\n False,\n)", BUILT),
}


@pytest.mark.parametrize("backend", HOOKS)
@pytest.mark.parametrize("uses", ["", "gone"])
def test_editable_install(backend, uses, make):
    hook, module = HOOKS[backend]
    built = make(
        ext(path=module, uses=uses),
        text(INIT, "from . import _ext\n"),
        text("$PREFIX/build/meson-info/intro-install_plan.json", json.dumps(PLAN)),
        text("_mine_editable.py", hook),
        text("mine.pth", "import _mine_editable\n"),
    )
    for report in (built.scan(), abiscan.scan(built.prefix / "src/mine", python=built.prefix)):
        found = [(each.name, each.distribution, each.loads) for each in report.modules if "_ext" in each.name]
        assert found == [("mine._ext", "mine", not uses)]
        assert [each.headline.split(":")[0] for each in report.findings] == (
            ["`import mine` will fail"] if uses else []
        )


@pytest.mark.parametrize("hook", ["import sys\nsys.meta_path.copy()", HOOKS["meson-python"][0], "install({1: 2}, x)"])
def test_an_editable_install_that_cannot_be_followed_is_declared(hook, make):
    report = make(text("_mine_editable.py", hook), text("mine.pth", "import _mine_editable\n")).scan()
    assert [os.path.basename(each.path) for each in report.skipped] == ["mine.pth"]


def stand_in(host, prefix, release):
    """This Python's executable under another release's name. abiscan reads it and never runs it."""
    site = prefix / f"lib/python{release}/site-packages"
    site.mkdir(parents=True)
    (site.parent / "os.py").touch()
    (prefix / "bin").mkdir()
    python = shutil.copy(host.python, prefix / f"bin/python{release}")
    return site, lambda: Installation(Selection(System(HostRoot(), {}, "/"), str(python)))


@pytest.mark.parametrize(
    ("release", "lines"),
    [("3.14", ["import old", "import other"]), ("3.15", ["import other", "import a.b; a.b.C.f()"])],
)
def test_a_start_file_takes_the_place_of_its_pth_files_imports(release, lines, host, tmp_path):
    site, installation = stand_in(host, tmp_path, release)
    (site / "boot.pth").write_text("import old\n")
    (site / "other.pth").write_text("import other\n")
    (site / "boot.start").write_text("\ufeff# comment\r\n a.b:C.f \r\nno_function\r\n")
    assert [line for _, line in installation().path.startup_code] == lines


@pytest.mark.parametrize(
    ("release", "debug", "tags"),
    [
        ("3.7", False, "cpython-37m-P abi3"),
        ("3.7", True, "cpython-37dm-P abi3"),
        ("3.12", True, "cpython-312d-P cpython-312-P abi3"),
        ("3.15", False, "cpython-315-P abi3-P abi3 abi3t-P abi3t"),
        ("3.15t", False, "cpython-315t-P abi3t-P abi3t"),
    ],
)
def test_extension_suffixes(release, debug, tags, host, tmp_path):
    site, installation = stand_in(host, tmp_path, release)
    (site.parent / "lib-dynload").mkdir()
    (site.parent / f"lib-dynload/math.{tags.split()[0]}.so").touch()
    interpreter = installation().interpreter
    assert interpreter.debug is debug
    assert interpreter.extension_suffixes(HostRoot(), "unused", False) == [*(f".{t}.so" for t in tags.split()), ".so"]


def test_a_copied_interpreter_falls_back_on_its_configured_prefix(host, tmp_path):
    python = shutil.copy(host.python, tmp_path / PYTHON)
    if not subprocess.run([python, "-c", "print(1)"], capture_output=True).stdout:
        pytest.skip("this Python does not run once it is copied")
    env = {"HOME": "/absent"}
    assert list(abiscan.scan(python, env=env).environments[0].path) == real_path(python, env)


def test_the_root_is_never_a_prefix(tmp_path):
    if not (os.path.islink("/bin") and os.path.exists("/bin/python3")):
        pytest.skip("needs /bin/python3 on a system with a merged /usr")
    subprocess.run(["/bin/python3", "-m", "venv", "--without-pip", "--copies", "--system-site-packages", tmp_path])
    env = {"HOME": "/absent"}
    assert list(abiscan.scan(tmp_path, env=env).environments[0].path) == real_path(tmp_path / "bin/python", env)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="._pth files came to Linux in 3.11")
@pytest.mark.parametrize("last_line", ["", "import site"])
def test_a_pth_file_beside_the_interpreter_replaces_sys_path(last_line, make, host, tmp_path):
    built, folder = make(*BROKEN), tmp_path / "embedded"
    for site in (folder / f"lib/{PYTHON}/site-packages", tmp_path / f".local/lib/{PYTHON}/site-packages"):
        site.mkdir(parents=True)
    python = shutil.copy(host.python, folder / PYTHON)
    relative = os.path.relpath(built.site, folder)
    (folder / f"{PYTHON}._pth").write_text(f"{STDLIB}\r\n{STDLIB}/lib-dynload # modules\n\n{relative}\n{last_line}\n")
    env = {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    report = abiscan.scan(python, env=env)
    assert list(report.environments[0].path) == real_path(python, env)
    assert loads(report) is False


def test_a_launcher_is_followed_or_refused(make, tmp_path):
    built, shims = make(*BROKEN, name="mise/installs/python/3.11.9"), tmp_path / "mise/shims"
    shims.mkdir()
    (shims / "python3").symlink_to("/bin/true")
    done = command(shims / "python3", cwd=tmp_path)
    assert (done.returncode, "is a launcher, not CPython" in done.stderr) == (2, True)
    for name, content in ((".tool-versions", "python 3.11.9\n"), ("mise.toml", '[tools]\npython = "3.11"\n')):
        (tmp_path / name).write_text(content)
        done = command(shims / "python3", "--format=json", cwd=tmp_path)
        assert json.loads(done.stdout)["environments"][0]["prefix"] == str(built.prefix)


@pytest.mark.parametrize(
    ("tag", "reason"),
    [
        ("py2.py3-none-any", None),
        ("cp38-abi3-manylinux1_x86_64", None),
        ("cp311-cp311-manylinux_2_99_x86_64.linux_x86_64", None),
        ("cp312-abi3-manylinux2014_x86_64", ("Python 3.12 or later", "Python 3.11")),
        ("cp310-cp310-manylinux_2_37_x86_64", ("Python 3.10 and glibc 2.37", "Python 3.11 and glibc 2.36")),
        ("py3-none-musllinux_1_2_x86_64", ("musl", "glibc")),
        ("py3-none-manylinux_2_17_aarch64", ("aarch64", "x86_64")),
        ("cp311-cp311-win_amd64", ("Windows", "Linux")),
    ],
)
def test_why_a_wheel_is_refused(tag, reason):
    interpreter = Interpreter("python", (3, 11), False, "/usr", "/usr", "/usr/lib/python3.11", None)
    assert why_refused(parse_tag(tag), interpreter, Platform("Linux", "x86_64", "glibc", "3.11"), (2, 36)) == reason


def test_no_tag_that_packaging_accepts_here_is_refused(host):
    interpreter = Installation(Selection(System(HostRoot(), {}, "/"), host.python)).interpreter
    own = Platform("Linux", host.machine, "glibc", interpreter.release)
    assert [tag for tag in sys_tags() if why_refused([tag], interpreter, own, host.glibc)] == []


def test_a_wheel_that_the_installer_refuses_is_an_error(make, host, tmp_path):
    built = make(*HEALTHY)
    wheel = wheel_of(built, "pkg", tmp_path)
    assert shown(abiscan.scan(wheel, python=built.prefix)) == []
    wheel = wheel.rename(tmp_path / f"pkg-1.0-cp38-abi3-manylinux_2_99_{host.machine}.whl")
    [finding] = [each for each in abiscan.scan(wheel, python=built.prefix).findings if each.severity == "error"]
    assert "glibc 2.99" in finding.headline
