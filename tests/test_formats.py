"""What each format writes."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from abiscan.model import Environment, Finding, Report, Skipped
from abiscan.report.formats import FORMATS, render
from tests.support import BROKEN, HEALTHY, LACKS_LIBRARY, command, need, shell


def test_a_healthy_scan_is_one_line_or_none(make):
    prefix = make(*HEALTHY).prefix
    [line] = command(prefix).stdout.splitlines()
    assert line.startswith("no errors in ")
    assert command(prefix, "-q").stdout == ""


def test_text_has_headline_then_evidence_then_advice(make):
    lines = command(make(*LACKS_LIBRARY).prefix).stdout.splitlines()
    assert lines[0] == "error[missing-library]: `import pkg` will fail: libzbar.so.77 is not installed"
    assert [line.split()[0] for line in lines[1:5]] == ["-->", "needs", "cause", "fix"]


@pytest.mark.parametrize(("env", "coloured"), [({"TERM": "xterm"}, True), ({"TERM": "xterm", "NO_COLOR": "1"}, False)])
def test_colour_only_on_a_terminal(env, coloured, make):
    main, child = pty.openpty()
    subprocess.run([sys.executable, "-m", "abiscan", make(*BROKEN).prefix], stdout=child, env=os.environ | env)
    assert (b"\x1b[" in os.read(main, 4096)) is coloured


def test_json_has_the_keys_of_schema_1_and_several_targets_give_one_report(make):
    report = json.loads(command(make(*HEALTHY).prefix, make(*BROKEN).prefix, "--format", "json").stdout)
    finding = report["findings"][0]
    assert (report["schema"], len(report["environments"]), finding["environment"], report["skipped"]) == (1, 2, 1, [])
    assert report["environments"][0].keys() >= {"python", "version", "libc", "machine", "path"}
    assert report["modules"][0].keys() >= {"name", "path", "distribution", "loads"}
    assert finding.keys() >= {
        "code",
        "severity",
        "headline",
        "cause",
        "distributions",
        "files",
        "libraries",
        "loader_message",
    }
    assert finding["symbols"] == [{"name": "alpha_fn", "demangled": "alpha_fn", "version": None}]
    assert finding["fixes"][0].keys() == {"summary", "command"}


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("requirements.txt", "# pkg is pinned\npkg-other==1\nPkg==1.0\n"),
        ("uv.lock", '[[package]]\ndependencies = [{ name = "pkg" }]\nname = "pkg"\n'),
        ("Dockerfile", "FROM python\nCOPY a b\nRUN pip install 'pkg>=1'\n"),
    ],
)
def test_annotations_point_at_the_line_that_names_the_package(file, content, make, tmp_path):
    (tmp_path / file).write_text(content)
    env = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    lines = command(make(*BROKEN).prefix, "--format", "github", cwd=tmp_path, env=env).stdout.splitlines()
    assert len(lines) == 2
    assert lines[0].startswith(
        f"::error file={file},line=3,title=abiscan%3A undefined-symbol::`import pkg._ext` will fail"
    )
    assert "### error: `import pkg._ext` will fail" in (tmp_path / "summary.md").read_text()


def test_sarif_follows_its_schema(make, tmp_path):
    need(schema := os.environ.get("SARIF_SCHEMA"), "SARIF_SCHEMA, the path of the SARIF 2.1.0 schema")
    report = json.loads(command(make(*BROKEN).prefix, "absent", "--format", "sarif", cwd=tmp_path).stdout)
    jsonschema.validate(report, json.loads(Path(schema).read_text()))
    [result] = report["runs"][0]["results"]
    assert (result["ruleId"], result["level"], len(result["locations"])) == ("undefined-symbol", "error", 1)


def test_help_version_and_completion(tmp_path):
    assert "Examples:" in command("--help").stdout
    assert command("--version").stdout.startswith("abiscan 0.")
    for words, expected in (("abiscan ex", "plain,explain"), ("abiscan --format s", "plain,sarif")):
        env = {"_ABISCAN_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert expected in command(env=env).stdout.split()
    assert "_abiscan_completion" in shell("_ABISCAN_COMPLETE=bash_source abiscan", tmp_path).stdout


def annotation(prefix, folder, env=None):
    return command(prefix, "--format", "github", cwd=folder, env=env).stdout.partition("title=")[0]


@pytest.mark.parametrize("marked_by", [".git", "GITHUB_WORKSPACE"])
def test_annotation_paths_start_at_the_repository_root(marked_by, make, tmp_path):
    prefix, root = make(*BROKEN).prefix, tmp_path / "repository"
    (root / "services/api").mkdir(parents=True)
    (root / marked_by).touch()
    env = {"GITHUB_WORKSPACE": str(root)} if marked_by != ".git" else {}
    (root / "uv.lock").write_text('name = "pkg"\n')
    assert annotation(prefix, root / "services/api", env) == "::error file=uv.lock,line=1,"
    (root / "services/api/requirements.txt").write_text("pkg\n")
    assert annotation(prefix, root / "services/api", env) == "::error file=services/api/requirements.txt,line=1,"


IMAGE = Environment("python", "3.11", "glibc 2.36", "x86_64", ("/site",), "/usr", 86, image="app.tar")


def test_a_dockerfile_that_does_not_name_the_package_is_not_cited(tmp_path, monkeypatch):
    (tmp_path / "Dockerfile").write_text("FROM python\nWORKDIR /srv/pkg\nRUN pip install -r requirements.txt\n")
    monkeypatch.chdir(tmp_path)
    report = Report((IMAGE,), findings=(Finding("missing-library", "error", "h", "c", ("pkg",), environment=0),))
    assert [form for form in FORMATS if "Dockerfile" in render(report, form, 0, colour=False)] == []


def note(code, modules=(), files=()):
    return Finding(code, "note", "headline", "cause", modules=modules, files=files, environment=0)


@pytest.mark.parametrize("form", ["text", "markdown", "github"])
@pytest.mark.parametrize(
    ("notes", "skipped", "ending"),
    [
        ([], [], ""),
        (
            [
                note("missing-library", ("a", "b")),
                note("undefined-symbol", ("b", "c")),
                note("undecided", (), ("d.py",)),
            ],
            [],
            "; 3 optional modules will not load, 1 undecided (-v)",
        ),
        (
            [note("missing-library", (), ("libx.so",)), note("needs-driver", ("a", "b"))],
            [Skipped("folder", "Permission denied")],
            "; 1 optional file will not load, 1 skipped, 1 note (-v)",
        ),
    ],
)
def test_the_summary_counts_what_verbose_would_show(form, notes, skipped, ending):
    report = Report((IMAGE,), findings=tuple(notes), skipped=tuple(skipped))
    start = "no errors in 0 modules of 86 distributions (Python 3.11, glibc 2.36, x86-64, /usr in app.tar)"
    assert f"{start}{ending}\n" in render(report, form, 0, colour=False)
    assert f"{start}{ending.removesuffix(' (-v)')}\n" in render(report, form, 1, colour=False)
