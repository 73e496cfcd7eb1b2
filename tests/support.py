"""What several test files share."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import abiscan
from testdata.parts import ext, text
from testdata.scenarios import EXT, alpha, stale_alpha

REPOSITORY = Path(__file__).parent.parent
HEALTHY = (alpha(), EXT)
BROKEN = (stale_alpha("pkg/libs"), EXT)
IMPORTS_EXT = text("pkg/__init__.py", "from . import _ext\n")
LACKS_LIBRARY = (ext("libzbar.so.77"), IMPORTS_EXT)


class Built:
    def __init__(self, prefix, truth):
        self.prefix, self.env, self.loads, self.error = prefix, truth["env"], truth["loads"], truth["error"]
        self.site = next(prefix.glob("lib/python*/site-packages"))

    def scan(self, **options):
        return abiscan.scan(self.prefix, env=self.env, **options)

    def finding(self, severity="error"):
        """The only one of that severity."""
        [found] = [each for each in self.scan().findings if each.severity == severity]
        return found

    def imports(self, statement="import pkg._ext", after=""):
        """Whether a statement really works, after a shell command."""
        script = f"{after}\nexec {self.prefix}/bin/python -B -c '{statement}'"
        return subprocess.run(["bash", "-ec", script], env=os.environ | self.env, capture_output=True).returncode == 0

    def describe(self, name, *headers, **files):
        """Add to a distribution's metadata."""
        info = self.site / f"{name}-1.0.dist-info"
        with (info / "METADATA").open("a") as metadata:
            metadata.writelines(f"{header}\n" for header in headers)
        for file, content in files.items():
            (info / file.replace("_json", ".json")).write_text(content)


def command(*arguments, env=None, **options):
    """Run abiscan as a user does."""
    options.setdefault("cwd", "/")
    words = [str(Path(sys.executable).with_name("abiscan")), *map(str, arguments)]
    done = subprocess.run(words, env=os.environ | (env or {}), capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def shell(script, cwd, env=None):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path} | (env or {})
    return subprocess.run(["bash", "-ec", script], cwd=cwd, env=variables, text=True, stdout=-1, stderr=-2, timeout=900)


def need(available, what):
    """Skip for want of something, except in CI, which installs it all."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_tools(*names):
    for name in names:
        need(shutil.which(name), name)


def documented(page, containing):
    """The code block of a page that holds some text, so that what is tested is what users read."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", (REPOSITORY / page).read_text(), re.DOTALL | re.MULTILINE)
    return next(block for block in blocks if containing in block)


def loads(report, name="pkg._ext"):
    return {module.name: module.loads for module in report.modules}[name]


def shown(report):
    return [(each.severity, each.code) for each in report.findings if each.severity != "note"]


def wheel_of(built, name, folder):
    path = folder / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for file in built.site.glob(f"{name}*/**/*"):
            wheel.write(file, file.relative_to(built.site))
    return path
