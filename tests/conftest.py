import itertools
import os
import resource
import sys

import pytest
from hypothesis import settings

from testdata.parts import build, create_venvs
from testdata.toolchain import Host
from tests.support import Built

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # some real imports are meant to crash


@pytest.fixture(autouse=True)
def clean_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("LD_", "GITHUB_", "GIT_")) or name in (
            "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PRE_COMMIT", "NO_COLOR", "FORCE_COLOR",
        ):  # fmt: skip
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    return Host(os.path.realpath(sys._base_executable), tmp_path_factory.mktemp("objects"))


@pytest.fixture
def make(host, tmp_path):
    """Builds a venv from parts, and really imports pkg._ext in it."""
    numbers = itertools.count()

    def make_venv(*parts, name=None):
        prefix = tmp_path / (name or f"env{next(numbers)}")
        create_venvs(host, [prefix])
        return Built(prefix, build(host, prefix, parts, ""))

    return make_venv
