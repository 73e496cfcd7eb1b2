"""`-o` destroys nothing, and whatever goes wrong is one line."""

import json
import os
import resource
import stat
import sys

import pytest

from tests.support import BROKEN, LACKS_LIBRARY, command, shell

LOG = "ImportError: libGL.so.1: cannot open shared object file"


def codes(path):
    return [each["code"] for each in json.loads(path.read_text())["findings"] if each["severity"] == "error"]


@pytest.mark.parametrize("spelling", ["b.json", "./sub/../b.json", "link.json", "hard.json"])
@pytest.mark.parametrize("in_settings", [False, True])
def test_writing_json_over_the_baseline_refreshes_it(spelling, in_settings, make, tmp_path):
    prefix, named = make(*BROKEN).prefix, ["--baseline", "b.json"]
    if in_settings:
        named = []
        (tmp_path / "pyproject.toml").write_text('[tool.abiscan]\nbaseline = "b.json"\n')

    def refresh(target, output):
        return command(target, *named, "--format", "json", "-o", output, cwd=tmp_path).returncode

    assert refresh(prefix, "b.json") == 1  # there is no baseline yet
    (tmp_path / "sub").mkdir()
    (tmp_path / "link.json").symlink_to("b.json")
    if spelling == "hard.json":
        os.link(tmp_path / "b.json", tmp_path / "hard.json")
    assert (refresh(prefix, spelling), codes(tmp_path / "b.json")) == (0, ["undefined-symbol"])
    assert (refresh(make(*LACKS_LIBRARY).prefix, spelling), codes(tmp_path / "b.json")) == (1, ["missing-library"])


@pytest.mark.parametrize("more", [["--format", "sarif"], ["absent", "--format", "json"]])
def test_the_baseline_is_not_replaced_by_another_format_or_half_a_scan(more, make, tmp_path):
    prefix, baseline = make(*BROKEN).prefix, tmp_path / "b.json"
    command(prefix, "--format", "json", "-o", baseline)
    before = baseline.read_text()
    done = command(prefix, *more, "--baseline", baseline, "-o", baseline)
    assert (done.returncode, "baseline" in done.stderr, baseline.read_text()) == (2, True, before)


def test_the_input_is_not_overwritten(tmp_path):
    (tmp_path / "a.log").write_text(LOG)
    assert command("explain", "a.log", "-o", "./a.log", cwd=tmp_path).returncode == 2
    assert (tmp_path / "a.log").read_text() == LOG


@pytest.mark.parametrize("hard_linked", [False, True])
def test_a_failed_write_leaves_the_old_report(hard_linked, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    (tmp_path / "report").write_text("old")
    if hard_linked:
        os.link(tmp_path / "report", tmp_path / "other")
    before = sorted(tmp_path.iterdir())
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    done = command("explain", LOG, "-o", "report", cwd=tmp_path, env=env, preexec_fn=limit)
    assert (done.returncode, "cannot write report" in done.stderr) == (2, True)
    assert ((tmp_path / "report").read_text(), sorted(tmp_path.iterdir())) == ("old", before)


def test_links_modes_and_streams_are_kept(tmp_path):
    script = f"""
        umask 027; say() {{ abiscan explain '{LOG}' -o "$1" || [ $? = 1 ]; }}
        say new
        echo old > real; chmod 604 real; ln -s real link; say link
        ln -s later dangling; say dangling
        mkfifo fifo; cat fifo > from-fifo & say fifo; wait
        say /dev/stdout | cat > from-pipe
        {{ echo before; say /dev/stdout; }} > shared
    """
    assert shell(script, tmp_path).stdout == ""
    report = command("explain", LOG).stdout
    assert {(tmp_path / name).read_text() for name in ("new", "real", "later", "from-fifo", "from-pipe")} == {report}
    assert (tmp_path / "shared").read_text() == f"before\n{report}"
    modes = [stat.filemode((tmp_path / name).lstat().st_mode) for name in ("new", "real", "link", "fifo")]
    assert modes == ["-rw-r-----", "-rw----r--", "lrwxrwxrwx", "prw-r-----"]


@pytest.mark.parametrize("error", ["KeyError('a\\\\nb')", "MemoryError", "RecursionError"])
@pytest.mark.parametrize("words", ["scan", "explain 'a: b'", "why x"])
def test_an_internal_error_is_one_line_and_exit_2(error, words, tmp_path):
    (tmp_path / "faulty.py").write_text(
        "import abiscan.api as api, abiscan.__main__\n"
        f"def fail(*args, **options): raise {error}\n"
        "api.scan = api.explain = api.why = fail\n"
        "abiscan.__main__.main()\n"
    )
    line, status = shell(f"{sys.executable} faulty.py {words} || echo $?", tmp_path).stdout.splitlines()
    assert (line.startswith("abiscan: internal error"), "report it" in line, status) == (True, True, "2")
    debugged = shell(f"{sys.executable} faulty.py {words} --debug || echo $?", tmp_path).stdout
    assert (debugged.startswith("Traceback"), debugged.endswith(f"{line}\n2\n")) == (True, True)
