"""A log gives the same answer however it was wrapped, boxed, escaped or padded."""

import bz2
import html
import json
import random
import re
import resource
import textwrap
from itertools import pairwise

import pytest

import abiscan
from abiscan.logs.parse import find_failures
from tests.support import REPOSITORY, command

LOGS = REPOSITORY / "testdata/logs"
CLEAN = {path.stem: path.read_text() for path in sorted(LOGS.glob("*.log")) if not path.stem.startswith("pasted-")}
NO_GL = "ImportError: libGL.so.1: cannot open shared object file: No such file or directory"
NO_VERSION = (
    "ImportError: /lib/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by /x/site-packages/a/b.so)"
)


def facts(log):
    """Everything but the message's own spacing, and where in the package the last frame is."""
    return [each._replace(message="", frame="") for each in find_failures(log.encode())]


def cut(text, width):
    """As a terminal does."""
    return [line[at : at + width] for line in text.splitlines() for at in range(0, len(line) or 1, width)]


def fold(text, width):
    """As rich does: between words, and a word longer than a line starts a new one."""
    lines = []
    for line in text.splitlines():
        lines.append("")
        for word in re.findall(r"\s*\S+\s*", line):
            if len(lines[-1] + word.rstrip()) <= width:
                lines[-1] += word
            else:
                lines[len(lines) - (not lines[-1]) :] = cut(word.rstrip(), width)
                lines[-1] += word[len(word.rstrip()) :]
    return [line[:width] for line in lines]


WRAPPERS = {
    "terminal": cut,
    "terminal-copied": lambda text, width: [line.rstrip() for line in cut(text, width)],
    "rich": fold,
    "rich-box": lambda text, width: [f"│ {line:{width}} │" for line in fold(text, width)],
    "rich-logging": lambda text, width: [f"{'':29}{line:{width}}       " for line in fold(text, width)],
    "rich-in-ci": lambda text, width: [f"2026-03-04T10:11:12.1234567Z {line}" for line in fold(text, width)],
    "rich-in-compose": lambda text, width: [f"web-1  | {line}" for line in fold(text, width)],
    "textwrap": lambda text, width: [part for line in text.splitlines() for part in textwrap.wrap(line, width) or [""]],
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrapping_at_any_width_changes_nothing(wrapper):
    dice, wrong = random.Random(wrapper), []
    for name, text in CLEAN.items():
        expected = facts(text)
        for width in (80, 120, *dice.sample(range(40, 200), 8)):
            lines = WRAPPERS[wrapper](text, width)
            # One long line and then a lone word, at an odd width, may as well be two lines.
            is_ambiguous = (
                width not in (80, 120)
                and len({line for line in lines if len(line) == width}) == 1
                and any(len(a) == width and b.isalpha() for a, b in pairwise(lines))
            )
            if not is_ambiguous and facts("\n".join(lines)) != expected:
                wrong.append((name, width))
    assert wrong == []


@pytest.mark.parametrize("path", sorted(LOGS.glob("printed/*.log")), ids=lambda path: path.stem)
def test_what_real_tools_print(path):
    """One failed import, as rich, IPython and pytest printed it."""
    [finding] = abiscan.explain(path.read_bytes()).findings
    assert finding == abiscan.explain((LOGS / "printed/plain.log").read_bytes()).findings[0]
    assert finding.symbols[0].demangled.startswith("at::_ops::zeros::call(")


ESCAPES = {
    "json": lambda text: json.dumps({"message": text}),
    "json-in-json": lambda text: json.dumps({"log": json.dumps({"message": text})}),
    "json-for-html": lambda text: json.dumps(text).replace("'", "\\u0027").replace("`", "\\u0060").replace("/", "\\/"),
    "repr": repr,
    "html": lambda text: f"<pre>{html.escape(text)}</pre>",
    "html-lines": lambda text: html.escape(text).replace(" ", "&nbsp;").replace("\n", "<br>"),
    "rich-in-docker-json": lambda text: "\n".join(
        json.dumps({"log": f"{line}\n", "stream": "stderr", "time": "2026-03-04T10:11:12Z"}, separators=(",", ":"))
        for line in ["", *fold(text, 80)]
    ),
}


@pytest.mark.parametrize("escape", ESCAPES)
def test_escapes_change_nothing(escape):
    assert [name for name, text in CLEAN.items() if facts(ESCAPES[escape](text)) != facts(text)] == []


@pytest.mark.parametrize("following", ["done", "Aborted", "srun: error: node1", "make: *** [all]", "1", "user@host:~$"])
def test_lines_that_were_always_apart_are_not_glued(following):
    for length in range(1, 120):
        log = f"ImportError: /{'x' * length}.so: undefined symbol: some_fn\n{following}\n"
        if log.index("\n") not in (80, 100, 120, 132, 160):  # at a terminal's width, a lone word is taken for the rest
            assert [each.symbol for each in facts(log)] == ["some_fn"], length
        log = f"loading the plugins from /opt/{'x' * length}\n{NO_GL.removeprefix('ImportError: ')}\n{following}"
        assert [each.library for each in facts(log)] == ["libGL.so.1"], length


@pytest.mark.parametrize(
    "form", [str, ESCAPES["html"], ESCAPES["json-for-html"], lambda text: "\n".join(cut(text, 80))]
)
def test_a_failure_is_found_anywhere_in_a_long_log(form):
    noise, dice = "[rank0]: step 1 loss 0.5 checkpoint not found\n", random.Random(1)
    for name in dice.sample(sorted(CLEAN), 12):
        before = noise * ((64 << 10) // len(noise) - dice.randrange(60))  # so that it lies across two blocks
        assert facts(f"{before}{form(CLEAN[name])}\n{noise * 7000}") == facts(CLEAN[name]), name


def test_repeats_do_not_hide_a_message_that_differs_in_one_digit():
    lines = [json.dumps({"msg": NO_GL, "ts": number}) for number in range(10_000)]
    lines[3000] = lines[3000].replace("so.1", "so.12")
    assert [each.library for each in facts("\n".join(lines))] == ["libGL.so.1", "libGL.so.12"]


def test_a_shortened_repeat_is_not_another_symbol():
    message = "ImportError: /a/b.so: undefined symbol: some_long_name"
    assert facts(f"E   {message}\n\nFAILED t.py::test - {message[:-3]}...\n") == facts(message)


def test_a_library_that_was_found_in_one_of_the_places_tried_is_not_missing():
    log = (
        "Errors were: [OSError('/v/site-packages/a/liba.so: undefined symbol: f'), "
        "OSError('./liba.so: cannot open shared object file: No such file or directory')]"
    )
    assert [each.code for each in facts(log)] == ["undefined-symbol"]


@pytest.mark.parametrize(
    ("text", "code", "subject"),
    [
        ("Illegal instruction (core dumped)", "unsupported-cpu", ""),
        ("run.sh: line 3:  71 Illegal instruction     python a.py", "unsupported-cpu", ""),
        ("ImportError: failed to find libmagic.  Check your installation", "missing-library", "magic"),
        ("ImportError: MagickWand shared library not found.", "missing-library", "MagickWand"),
        ("Unable to load any of {libx_ops.so.9.1, libx_ops.so.9, libx_ops.so}", "missing-library", "libx_ops.so.9"),
        ("OSError: /a/b.so: object file has no dynamic section", "damaged-file", "/a/b.so"),
        ("OSError: /a/b.so: ELF file OS ABI invalid", "damaged-file", "/a/b.so"),
    ],
)
def test_more_wordings(text, code, subject):
    [failure] = facts(text)
    assert (failure.code, failure.file or failure.library or failure.name) == (code, subject)
    assert abiscan.explain(text).findings[0].code == code


@pytest.mark.parametrize(
    ("log", "last"),
    [
        ("KeyError: 'a'\nretrying\n[rank0]: ValueError: bad shape\nbye\n", "ValueError: bad shape"),
        ("a.b.OddException: \nsomething odd\n", "a.b.OddException: something odd"),
        ("ValueError: first\n" + "step\n" * 50_000, "ValueError: first"),
        ("ValueError: first\ntorch.distributed.elastic.errors.ChildFailedError: \n", "ValueError: first"),
        ("HTTPError: 401 for https://me:hunter2@host/simple?token=hunter2", "HTTPError: 401 for https://host/simple"),
    ],
    ids=["last", "wrapped", "far-up", "launcher", "credentials"],
)
def test_a_log_that_is_not_understood_gets_its_last_exception(log, last):
    remark = abiscan.explain(log).remark
    assert remark.startswith("Nothing that abiscan knows")
    assert remark.endswith(f"last exception is: {last}")


def test_the_last_exception_cannot_act_on_the_terminal():
    assert "\\x1b]0;title\\x07" in command("explain", input="ValueError: \x1b]0;title\a").stdout


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (bz2.compress(NO_VERSION.encode()), "is compressed"),
        (b"build ok\r\n" * 2000 + NO_VERSION.encode("utf-16-le"), "holds UTF-16"),
        (random.Random(1).randbytes(5000), "is not text"),
        (b"\0" * 100, "is not text"),
    ],
    ids=["bzip2", "utf-16-appended", "random", "zeros"],
)
def test_a_file_that_is_not_text_is_refused_by_name(content, words, tmp_path):
    (tmp_path / "good.log").write_text(NO_GL)
    (tmp_path / "odd.log").write_bytes(content)
    done = command("explain", "good.log", "odd.log", cwd=tmp_path)
    assert (done.returncode, f"odd.log {words}" in done.stderr) == (2, True)


def test_a_log_rotated_under_its_writer_is_text():
    assert facts("\0" * 50_000 + "go\n" + NO_GL) == facts(NO_GL)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["a.log", "b.log"], 2),
        (["my logs/a.log"], 2),
        (["logs/*.out", "logs/*.err"], 2),
        ([NO_GL, "b.log"], 2),
        (NO_GL.split(), 1),
        (["a.log", "ValueError: also this"], 1),
        (["_ARRAY_API not found"], 1),
    ],
)
def test_a_missing_file_is_not_taken_for_text(arguments, status, tmp_path):
    (tmp_path / "a.log").write_text(NO_GL)
    assert command("explain", *arguments, cwd=tmp_path).returncode == status


def test_a_small_log_needs_little_address_space():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))

    assert command("explain", input=NO_GL, preexec_fn=limit).returncode == 1


@pytest.mark.parametrize("hidden", [False, True])
def test_an_exception_is_read_with_its_chain_and_traceback(hidden):
    source = f"try:\n raise OSError({NO_GL!r})\nexcept OSError as e:\n raise KeyError from {'None' if hidden else 'e'}"
    with pytest.raises(KeyError) as caught:
        exec(compile(source, "/v/site-packages/viewer/gl.py", "exec"))
    [finding] = abiscan.explain(caught.value).findings
    assert (finding.libraries, finding.distributions) == (("libGL.so.1",), ("viewer",))


def test_a_report_prints_as_the_command_does():
    class Printer(list):
        text = list.append

    report, printer = abiscan.explain(NO_GL), Printer()
    report._repr_pretty_(printer, False)
    assert printer == [str(report)] == [command("explain", NO_GL).stdout.rstrip()]
