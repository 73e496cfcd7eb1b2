"""What is scanned when the user names no target, or a folder of projects."""

import base64
import hashlib
import json
import os
import shutil
import site
import subprocess
import sys

import pytest

import abiscan
from testdata.parts import ext, text
from tests.support import BROKEN, HEALTHY, IMPORTS_EXT, REPOSITORY, command, shown, wheel_of

PYPROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["pkg>=1", "colorama; os_name == \'nt\'"]\n'
UNDEFINED = [("error", "undefined-symbol")]


@pytest.fixture
def app(tmp_path, monkeypatch):
    """A repository with one project, and a home of its own."""
    for name in [name for name in os.environ if name.startswith(("XDG_", "UV_PROJECT", "CONDA_", "POETRY_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", os.defpath)
    for folder in ("app/.git", "app/src/deep", "home"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "app/pyproject.toml").write_text(PYPROJECT)
    return tmp_path / "app"


def scanned(*arguments, **options):
    done = command(*arguments, "--format=json", **options)
    assert done.stdout, done.stderr
    return [each["prefix"] for each in json.loads(done.stdout)["environments"]]


def digest(path):
    return base64.urlsafe_b64encode(hashlib.sha256(str(path).encode()).digest()).decode()[:8]


@pytest.mark.parametrize(
    "name", [".venv", "venv", "env", "my env", ".pixi/envs/default", ".pixi/envs/cuda", ".direnv/python-3.11"]
)
def test_an_environment_in_the_project_is_found_from_a_subfolder(name, app, make):
    prefix = str(make(name=f"app/{name}").prefix)
    assert scanned(cwd=app / "src/deep") == scanned(app) == [prefix]


LAYOUTS = {
    "poetry": ({"poetry.lock": ""}, "home/.cache/pypoetry/virtualenvs/app-{folder}-py3.11", {}),
    "poetry-moved": (
        {"poetry.lock": "", "poetry.toml": '[virtualenvs]\npath = "~/envs"\n'},
        "home/envs/app-{folder}-py3.11",
        {},
    ),
    "pipenv": ({"Pipfile": ""}, "home/.local/share/virtualenvs/app-{pipfile}", {}),
    "pipenv-named": ({"Pipfile": "", ".venv": "work\n"}, "home/envs/work", {"WORKON_HOME": "~/envs"}),
    "pipenv-pyproject": ({}, "home/.local/share/virtualenvs/app-{pyproject}", {}),
    "redirect": ({".venv": "../there"}, "there", {}),
    "hatch": ({}, "home/.local/share/hatch/env/virtual/app/{folder}/app", {}),
    "pdm": ({".pdm-python": "../central/bin/python"}, "central", {}),
    "uv": ({"uv.lock": ""}, "elsewhere", {"UV_PROJECT_ENVIRONMENT": "../elsewhere"}),
    "conda": ({"environment.yml": "name: lab\n"}, "home/.conda/envs/lab", {}),
}


@pytest.mark.parametrize("tool", LAYOUTS)
def test_an_environment_that_a_tool_keeps_elsewhere(tool, app, make):
    files, place, env = LAYOUTS[tool]
    for name, content in files.items():
        (app / name).write_text(content)
    assert "found no environment for the project" in command(cwd=app, env=env).stderr
    hashes = {"folder": digest(app), "pipfile": digest(app / "Pipfile"), "pyproject": digest(app / "pyproject.toml")}
    prefix = make(name=place.format(**hashes)).prefix
    assert scanned(cwd=app / "src", env=env) == scanned(app, env=env) == [str(prefix)]


def test_a_tools_environment_is_not_the_projects(app, make):
    (make(name="app/linter").prefix / "pipx_metadata.json").touch()
    (app / ".venv").write_text("linter\n")
    assert command(cwd=app).returncode == 2


def test_poetry_scans_the_release_in_use(app, make):
    (app / "poetry.lock").touch()
    stem = f"home/.cache/pypoetry/virtualenvs/app-{digest(app)}-py"
    old, new = make(name=f"{stem}3.10").prefix, make(name=f"{stem}3.11").prefix
    assert scanned(cwd=app) == [str(old), str(new)]
    (old.parent / "envs.toml").write_text(f'["app-{digest(app)}"]\nminor = "3.10"\n')
    assert scanned(cwd=app) == [str(old)]


def test_a_workspace_member_uses_the_roots_environment_unless_it_has_its_own_lock(app, make):
    prefix, member = make(name="app/.venv").prefix, app / "src/deep"
    (member / "pyproject.toml").write_text(PYPROJECT)
    assert scanned(cwd=member) == scanned(member) == [str(prefix)]
    (member / "poetry.lock").touch()
    assert command(cwd=member).returncode == 2


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PYPROJECT},
        {"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3"\nPkg = "1"\nx = {optional = true}'},
        {"Pipfile": '[packages]\npkg = "*"\n'},
        {"requirements.txt": "\ufeff# all\r\n--no-index\r\n-r base.txt\r\n", "base.txt": "pkg==1.0 \\\n  --hash=x\n"},
        {"environment.yml": "channels:\n  - conda-forge\ndependencies:\n  - python=3\n  - pip:\n    - pkg==1\n"},
        {"setup.py": "setup(name='pkg')"},
    ],
)
def test_python3_serves_a_project_only_if_it_holds_its_packages(files, app, make):
    (app / "pyproject.toml").unlink()
    for name, content in files.items():
        (app / name).write_text(content)
    done = command(cwd=app / "src")
    assert (done.returncode, "name one, as in" in done.stderr) == (2, True)
    holder = make(*BROKEN).prefix
    assert scanned(cwd=app / "src", env={"PATH": f"{holder}/bin"}) == [str(holder)]


def test_wheels_and_target_folders_need_no_environment_of_the_project(app, make):
    built, other = make(*BROKEN), make()
    shutil.rmtree(other.site)
    other.site.mkdir()
    shutil.copytree(built.site, app / "package")
    for target in ("package", wheel_of(built, "pkg", app)):
        assert command(target, cwd=app, env={"PATH": f"{other.prefix}/bin"}).returncode == 1


def test_an_activated_environment_wins_but_condas_base_does_not(app, make):
    own, active = str(make(name="app/.venv").prefix), str(make().prefix)
    assert scanned(cwd=app, env={"CONDA_PREFIX": active, "CONDA_DEFAULT_ENV": "lab"}) == [active]
    assert scanned(cwd=app, env={"CONDA_PREFIX": active, "CONDA_DEFAULT_ENV": "base"}) == [own]


@pytest.mark.parametrize(
    "arguments", [["-m", "abiscan"], ["-c", "import abiscan; raise SystemExit(abiscan.scan().exit_status())"]]
)
def test_the_running_interpreter_is_scanned(arguments, app, make):
    kernel, server = make(*BROKEN), make(*HEALTHY, name="app/.venv")
    (kernel.site / "tool.pth").write_text(f"{site.getsitepackages()[0]}\n{REPOSITORY}\n")
    env = os.environ | {"VIRTUAL_ENV": str(server.prefix)}
    done = subprocess.run([kernel.prefix / "bin/python", "-B", *arguments], cwd=app, env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")


def test_outside_a_project_the_commands_own_environment_is_scanned_too(app):
    assert scanned(cwd=app.parent / "home")[-1] == sys.prefix


def test_a_folder_of_projects_scans_them_all(app, make):
    services = [app / "services" / name for name in ("a", "b", "c")]
    prefixes = [str(make(name=f"app/services/{name}").prefix) for name in ("a/.venv", "b/env")]
    services[2].mkdir()
    for folder in services:
        (folder / "pyproject.toml").write_text(PYPROJECT)
    assert scanned(app) == scanned(app / "services") == scanned(cwd=app) == prefixes
    (services[2] / "uv.lock").touch()
    done = command(app)
    assert (done.returncode, "2 environments" in done.stdout, str(services[2]) in done.stderr) == (2, True, True)


def test_targets_take_globs(app, make):
    prefixes = [str(make(name=f"app/services/{name}/.venv").prefix) for name in "ab"]
    (app / "services/README.md").touch()
    for pattern in ("services/*/.venv", "services/*", "**/.venv"):
        (app / "pyproject.toml").write_text(f'[tool.abiscan]\ntargets = ["{pattern}"]\n')
        assert scanned(cwd=app / "src") == scanned(pattern, cwd=app) == prefixes
    assert command("absent/*", cwd=app).returncode == 2


def test_a_package_folder_is_judged_by_its_projects_python(app, make):
    source = "$PREFIX/../src"
    make(
        ext(path=f"{source}/space/pkg/_ext$SUFFIX", uses="gone"),
        text(f"{source}/space/pkg/__init__.py", "from . import _ext"),
        text("app.pth", source),
        name="app/.venv",
    )
    for target in ("src/space", "src/space/pkg"):
        report = abiscan.scan(app / target)
        assert (shown(report), [each.name for each in report.modules]) == (UNDEFINED, ["space.pkg._ext"])
        assert report.environments[0].prefix == str(app / ".venv")


def test_a_named_package_is_scanned_though_another_copy_hides_it(make):
    later = ext(path="$PREFIX/later/pkg/_ext$SUFFIX", uses="gone"), text("$PREFIX/later/pkg/__init__.py", "")
    built = make(*HEALTHY, IMPORTS_EXT, *later, text("z.pth", "$PREFIX/later"))
    assert shown(abiscan.scan(built.prefix / "later/pkg", python=built.prefix)) == UNDEFINED


@pytest.mark.parametrize("place", [".deps/pkg-1.0.whl/pkg/_ext$SUFFIX", "tool/build-3/_ext$SUFFIX", "libx.so"])
def test_native_files_that_no_import_reaches_are_no_pass(place, make):
    built = make(text("$PREFIX/app/tool/__init__.py", ""))
    assert abiscan.scan(built.prefix / "app", python=built.prefix).modules == ()
    init = None if place == "libx.so" else "PyInit__ext"
    built = make(text("$PREFIX/app/tool/__init__.py", ""), ext(path=f"$PREFIX/app/{place}", init=init))
    with pytest.raises(abiscan.ScanError, match="no import can reach any"):
        abiscan.scan(built.prefix / "app", python=built.prefix)
