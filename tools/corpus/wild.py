"""Draw environments at random, import everything in them for real, and score abiscan against what happened.

    python -m tools.corpus.wild draw PACKAGES.txt FOLDER SEED...   write FOLDER/wild-SEED.json for each seed
    python -m tools.corpus.wild score FILE.json...                 rebuild each from its pins, scan it, and compare

An environment is a few packages as they were on a random day. With an odd seed it then drifts, as real ones do: one
or two shared dependencies move to another day's release. $ABISCAN names the command. The last line is the figure.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

from tools.corpus.build import interpreter, variables
from tools.corpus.score import ABISCAN

PYTHONS = {"3.7": 2019, "3.8": 2020, "3.9": 2021, "3.10": 2022, "3.11": 2023, "3.12": 2024, "3.13": 2025}
FIRST, LAST = date(2020, 6, 1), date(2026, 12, 1)
TOO_LARGE = re.compile(r"^(nvidia-|torch==|tensorflow==|triton==)", re.M)
NATIVE = re.compile(
    r"undefined symbol|shared object|version `|binary incompatibility|_ARRAY_API|failed to import"
    r"|ABI version|API version|C function|C variable|__pyx_|pybind11|generic_type|static TLS|executable stack"
    r"|ELF|^signal |symbol not found|^OSError.*librar|^\w+Error.*(find|load|locate).* lib|library not found",
    re.I | re.M,
)
EXTENSION_SUFFIX = re.compile(r"\.(cpython-[^.]+|abi3)\.so$")
CLEAN = variables({}, Path())
# Runs in the drawn interpreter. Prints a line before and after each import, so that a crash has a name.
IMPORTER = r"""
import importlib, json, os, sys, traceback
out = os.fdopen(os.dup(1), "w", 1)
os.dup2(2, 1)
for name in sys.argv[1:]:
    out.write(json.dumps([name, "signal or timeout", []]) + "\n")
    try:
        importlib.import_module(name)
        out.write(json.dumps([name, None, []]) + "\n")
    except BaseException as error:
        chain, files = [], [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        while error is not None and len(chain) < 4:
            chain.append("%s: %s" % (type(error).__name__, " ".join(str(error).split())[:300]))
            error = error.__cause__ or error.__context__
        out.write(json.dumps([name, "\n".join(chain), files]) + "\n")
        if name == sys.argv[1]:
            break
os._exit(0)
"""


def uv(*words: object, text: str | None = None) -> subprocess.CompletedProcess:
    return subprocess.run(
        ["uv", "pip", *map(str, words), "-q", "--only-binary", ":all:"], input=text, capture_output=True, text=True
    )


def resolve(names: list[str], python: str, day: date) -> dict[str, str] | None:
    """Pin the packages as they were on that day. None if they conflict or are too large."""
    done = uv(
        "compile",
        "-",
        "-p",
        interpreter(python),
        "--exclude-newer",
        day,
        "--no-annotate",
        "--no-header",
        text="\n".join(names),
    )
    if done.returncode or TOO_LARGE.search(done.stdout):
        return None
    return dict(line.split("==") for line in done.stdout.split())


def install(case: dict, prefix: Path) -> Path:
    """Make a venv that holds the case's pins, and return its site-packages."""
    subprocess.run([interpreter(case["python"]), "-m", "venv", "--without-pip", prefix], check=True)
    uv(
        "install", "-p", prefix / "bin/python", "--no-deps", *(f"{n}=={v}" for n, v in case["pins"].items())
    ).check_returncode()
    return next(prefix.glob("lib/*/site-packages"))


def records(site: Path) -> dict[str, list[str]]:
    """List the files of each installed distribution."""
    return {
        re.sub(r"[-_.]+", "-", info.name.split("-")[0].lower()): [
            row.split(",")[0] for row in (info / "RECORD").read_text().splitlines()
        ]
        for info in site.glob("*.dist-info")
    }


def really_import(prefix: Path, names: list[str]) -> dict[str, tuple[str | None, list[str]]]:
    """Import the names in one process. Return each one's error, and the files in its traceback."""
    command = ["timeout", "240", prefix / "bin/python", "-B", "-c", IMPORTER, *names]
    done = subprocess.run(
        command,
        env=CLEAN | {"HOME": str(prefix)},
        cwd=prefix,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    outcomes = {name: (error, files) for name, error, files in map(json.loads, done.stdout.splitlines())}
    return {
        name: outcome
        for name, outcome in outcomes.items()
        if done.returncode != 124 or outcome[0] != "signal or timeout"
    }


def observe(case: dict, prefix: Path, site: Path) -> dict:
    """Import each top-level package of the native or chosen distributions afresh, then its extension modules."""
    files, imports = records(site), {}
    owner = {path: name for name, paths in files.items() for path in paths}
    for name, paths in files.items():
        modules = [EXTENSION_SUFFIX.sub("", path).replace("/", ".") for path in paths if EXTENSION_SUFFIX.search(path)]
        if name not in case["asked"] and not any(".so" in path for path in paths):
            continue
        tops = {path.split("/")[0] for path in paths if re.fullmatch(r"[A-Za-z]\w*/__init__\.py", path)}
        tops -= {"tests", "test", "docs", "examples"}
        tops |= {path[:-3] for path in paths if path == f"{name.replace('-', '_')}.py"}
        tops |= {module.split(".")[0] for module in modules if module[0].isalpha()}
        for top in sorted(tops)[:4]:
            inner = [f"{top}.{top}"] if f"{top}/{top}.py" in paths else []
            inner += [module for module in modules if module.startswith(f"{top}.")]
            for module, (error, stack) in really_import(prefix, [top, *inner]).items():
                if error or module == top:
                    relative = [os.path.relpath(file, site) for file in stack]
                    relative += re.findall(r"site-packages/([^:\s]+)", error or "")
                    involved = sorted({owner[file] for file in relative if file in owner} | {name})
                    error = error and error.replace(str(prefix), "$PREFIX")
                    imports[module] = {
                        "distribution": name,
                        "error": error,
                        "native": bool(error and NATIVE.search(error)),
                        "involved": involved,
                    }
    return imports


def drift(case: dict, site: Path, day: date, dice: random.Random) -> None:
    """Move up to two native distributions to another day's release, favouring those that many others require."""
    pins = case["pins"]
    metadata = "\n".join(path.read_text(errors="replace") for path in site.glob("*.dist-info/METADATA"))
    needed = " ".join(re.findall(r"^Requires-Dist: ([^;\n]*)$", metadata, re.M)).lower().replace("_", "-")
    shared = sorted(name for name, paths in records(site).items() if name in pins and any(".so" in p for p in paths))
    weights = [len(re.findall(rf"(?<![\w-]){name}(?![\w-])", needed)) + 0.05 for name in shared]
    for name in dice.choices(shared, weights, k=2):
        other = min(LAST, day + timedelta(dice.choice([-700, -350, 350, 700, 1100, 1500])))
        moved = resolve([name], case["python"], other)
        if moved and moved.get(name, pins[name]) != pins[name]:
            case["drift"][name] = f"{pins[name]} to {moved[name]}"
            pins[name] = moved[name]


def draw(packages: list[str], seed: int) -> dict:
    """Choose a day, a Python and up to eight packages, and record what importing them does."""
    dice = random.Random(seed)
    day = FIRST + timedelta(dice.randrange((LAST - FIRST).days))
    python = dice.choice([version for version, year in PYTHONS.items() if year <= day.year <= year + 2])
    asked, pins = ["setuptools"], {}
    for name in dice.sample(packages, 14):
        if len(asked) <= 8 and (resolved := resolve([*asked, name], python, day)):
            asked, pins = [*asked, name], resolved
    case = {"name": f"wild-{seed}", "day": str(day), "python": python, "asked": asked[1:], "pins": pins, "drift": {}}
    with tempfile.TemporaryDirectory(dir=Path.home() / ".cache") as folder:
        site = install(case, Path(folder, "a"))
        if seed % 2:
            drift(case, site, day, dice)
        prefix = Path(folder, "b")
        return case | {"imports": observe(case, prefix, install(case, prefix))}


def compare(case: dict, prefix: Path, tally: Counter) -> list[str]:
    """Scan the environment, add to the tally, and return each false error and each miss."""
    done = subprocess.run(
        [*ABISCAN, prefix, "--format", "json"], env=CLEAN, cwd="/", capture_output=True, text=True, timeout=600
    )
    if done.returncode not in (0, 1) or not done.stdout:
        return [f"exit {done.returncode}: {done.stderr.strip()[-200:]}"]
    errors = [finding for finding in json.loads(done.stdout)["findings"] if finding["severity"] == "error"]
    blamed = {name for finding in errors for name in finding["distributions"]}
    failing = {name for seen in case["imports"].values() if seen["error"] for name in seen["involved"]}
    wrong = []
    for finding in errors:
        for name in sorted(set(finding["distributions"]) - failing):
            named = re.findall(r"`import ([\w.]+)`", finding["headline"]) + finding["modules"][:3]
            if not any(really_import(prefix, [module]).get(module, (None,))[0] for module in named):
                tally["false errors"] += 1
                wrong.append(f"false error on {name}: {finding['headline']}")
    tops = {top: seen for top, seen in case["imports"].items() if "." not in top}
    tally["imports"] += len(tops)
    for top, seen in tops.items():
        if seen["native"]:
            tally["native failures"] += 1
            if blamed & set(seen["involved"]):
                tally["caught"] += 1
            else:
                wrong.append(f"missed `import {top}`: {seen['error'].splitlines()[0][:200]}")
    return wrong


def score(cases: list[dict]) -> int:
    tally, right = Counter(), 0
    for case in cases:
        with tempfile.TemporaryDirectory(dir=Path.home() / ".cache") as folder:
            install(case, Path(folder, "b"))
            wrong = compare(case, Path(folder, "b"), tally)
        right += not wrong
        for line in wrong:
            print(f"{case['name']}: {line}", flush=True)
    print(
        f"{right} of {len(cases)} right: {tally['caught']} of {tally['native failures']} native failures caught, "
        f"{tally['false errors']} false errors, in {tally['imports']} top-level imports"
    )
    return int(not cases or right < len(cases))


def draw_all(packages: list[str], folder: Path, seeds: list[int]) -> None:
    for seed in seeds:
        try:
            case = draw(packages, seed)
        except subprocess.CalledProcessError as error:
            print(f"wild-{seed}: could not be installed: {(error.stderr or '').strip()[-200:]}", flush=True)
            continue
        Path(folder, f"{case['name']}.json").write_text(json.dumps(case, indent=0) + "\n")
        failing = [name for name, seen in case["imports"].items() if seen["native"] and "." not in name]
        drawn = f"Python {case['python']}, {case['day']}, drift {case['drift']}"
        print(f"{case['name']}: {drawn}, native failures {failing}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    drawing = commands.add_parser("draw")
    drawing.add_argument("packages", type=Path)
    drawing.add_argument("folder", type=Path)
    drawing.add_argument("seeds", nargs="+", type=int)
    commands.add_parser("score").add_argument("files", nargs="+", type=Path)
    args = parser.parse_args()
    if args.command == "score":
        return score([json.loads(path.read_text()) for path in args.files])
    args.folder.mkdir(parents=True, exist_ok=True)
    draw_all(args.packages.read_text().split(), args.folder, args.seeds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
