"""Build real Python environments from case files, and check each against the real interpreter.

    python -m tools.corpus.build [--into DIR] [--verify] CASE.toml...

Needs Python 3.11+, uv, and for some cases micromamba, gcc and g++. docs/accuracy.md describes a case file.
"""

import argparse
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import tomllib

DEFAULT_HOME = Path(os.environ.get("CORPUS_HOME", Path.home() / ".cache" / "abiscan-corpus"))
RECIPE_KEYS = ("python", "install", "overlay", "conda", "setup")


def load(path: Path) -> dict:
    return {"name": path.stem, "folder": str(path.parent.resolve()), **tomllib.loads(path.read_text())}


def variables(case: dict, prefix: Path) -> dict[str, str]:
    """The environment variables that the case's user has set."""
    base = {k: v for k, v in os.environ.items() if k not in ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH")}
    return base | {k: v.replace("$PREFIX", str(prefix)) for k, v in case.get("env", {}).items()}


def interpreter(version: str) -> str:
    found = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    return str(found[-1]) if found else shutil.which(f"python{version}") or version


def build(case: dict, home: Path) -> Path:
    """Build the case's environment unless it is already there, and return its prefix."""
    home.mkdir(parents=True, exist_ok=True)
    with open(home / f"{case['name']}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return build_locked(case, home)


def build_locked(case: dict, home: Path) -> Path:
    prefix = home / case["name"]
    stamp = home / f"{case['name']}.built"
    recipe = hashlib.sha256(json.dumps([case.get(k) for k in RECIPE_KEYS]).encode()).hexdigest()
    if prefix.exists() and stamp.exists() and stamp.read_text() == recipe:
        return prefix
    stamp.unlink(missing_ok=True)
    shutil.rmtree(prefix, ignore_errors=True)
    python = str(prefix / "bin" / "python")

    def run(*command: str) -> None:
        extra = {"PREFIX": str(prefix), "PYTHON": python, "CASES": case["folder"]}
        subprocess.run(command, check=True, cwd=home, env=os.environ | extra, stdout=sys.stderr)

    if "conda" in case:
        run("micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", *case["conda"])
    else:
        run(interpreter(case["python"]), "-m", "venv", "--without-pip", str(prefix))
    if "install" in case:
        run("uv", "pip", "install", "-q", "-p", python, *case["install"])
    if "overlay" in case:
        run("uv", "pip", "install", "-q", "-p", python, "--no-deps", *case["overlay"])
    if "setup" in case:
        run("bash", "-euo", "pipefail", "-c", case["setup"])
    stamp.write_text(recipe)
    return prefix


def verify(case: dict, prefix: Path) -> list[str]:
    """Run each probe for real; return how the results differ from what the case records."""
    differences = []
    for probe in case["probe"]:
        done = subprocess.run(
            [prefix / "bin" / "python", "-c", probe["run"]],
            env=variables(case, prefix),
            cwd="/",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )
        output = done.stdout + done.stderr + (f"\nsignal {-done.returncode}" if done.returncode < 0 else "")
        holds = probe["prints"] in output if "prints" in probe else done.returncode == 0
        if not holds:
            differences.append(f"{probe['run']!r} exited {done.returncode}: {output.strip()[-400:]}")
    return differences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--into", type=Path, default=DEFAULT_HOME)
    parser.add_argument("--verify", action="store_true", help="run the probes with the real interpreter")
    args = parser.parse_args()
    failed = 0
    for case in map(load, args.cases):
        try:
            prefix = build(case, args.into.resolve())
            problems = verify(case, prefix) if args.verify else []
        except subprocess.CalledProcessError as error:
            problems = [f"could not build: {error.cmd[0]} exited {error.returncode}"]
        failed += bool(problems)
        print(f"{case['name']}: " + ("; ".join(problems) or "ok"), flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
