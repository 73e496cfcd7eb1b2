"""What each command does once its arguments are parsed. Each returns the exit status."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import abiscan.api as api
from abiscan.config import Options, load_settings
from abiscan.errors import ScanError
from abiscan.model import Report
from abiscan.report.escape import printable
from abiscan.report.formats import render
from abiscan.terminal import ProgressBar, read_log, wants_colour, write

NAMES = ("scan", "explain", "why")


class Output(NamedTuple):
    form: str = "text"
    path: str | None = None
    quiet: bool = False
    verbose: int = 0


def run(command: Callable[[], int]) -> int:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that scratch folders are removed
    try:
        return command()
    except ScanError as error:
        _complain(str(error))
        return 2
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130


def scan(options: Options, output: Output) -> int:
    settings = load_settings().under(options)
    with ProgressBar() as progress:
        report = api.scan(
            *settings.targets,
            python=settings.python,
            env=settings.env,
            platform=settings.platform,
            ignore=settings.ignore,
            baseline=settings.baseline,
            progress=progress,
        )
    _show(report, output)
    return report.exit_status(settings.strict)


def explain(log: Sequence[str], options: Options, output: Output) -> int:
    from abiscan.report.codes import describe_code

    if len(log) == 1 and not os.path.exists(log[0]) and (description := describe_code(log[0])):
        write(description, output.path)
        return 0
    report = api.explain(read_log(log), python=options.python, env=options.env)
    _show(report, output)
    return report.exit_status()


def why(name: str, options: Options) -> int:
    settings = load_settings().under(options)
    targets = options.targets if os.path.isfile(name) else settings.targets  # a file brings its own environment
    answer = api.why(name, next(iter(targets), None), settings.python, settings.env, settings.platform)
    write("".join(f"{printable(line)}\n" for line in answer.lines), None)
    return int(answer.fails)


def _show(report: Report, output: Output) -> None:
    verbosity = -1 if output.quiet else output.verbose
    write(render(report, output.form, verbosity, colour=output.path is None and wants_colour()), output.path)
    if output.form == "github" and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        write(render(report, "markdown", verbosity, colour=False), summary, append=True)
    for target in report.unscanned:
        _complain(str(target))


def _complain(message: str) -> None:
    print(f"abiscan: {printable(message)}", file=sys.stderr)
