"""Every loader rule, against the real import."""

import json
import os
import sys
from dataclasses import asdict

import pytest

from testdata.scenarios import GROUPS
from testdata.toolchain import Host
from tests.support import loads
from tools.corpus.agree import differences

SCENARIOS = [each for group in GROUPS for each in group(Host(os.path.realpath(sys._base_executable), ""))]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_verdict_is_the_real_one(scenario, make, monkeypatch):
    built = make(*scenario.parts, name="env")
    assert scenario.agrees_with({"loads": built.loads, "error": built.error}), "the fixture is not as designed"
    monkeypatch.chdir(built.prefix)
    report = built.scan()
    errors = [each for each in report.findings if each.severity == "error" and "pkg" in each.distributions]
    assert loads(report) is built.loads
    assert differences(built.prefix, built.env) == []
    assert bool(errors) is not built.loads
    text = json.dumps([asdict(each) for each in errors]).replace(str(built.prefix), "")
    assert [word for word in scenario.mentions if word not in text] == []
    assert all(each.fixes and each.cause for each in errors)
    if "Error: " in built.error:
        assert any(each.loader_message in built.error for each in errors)
