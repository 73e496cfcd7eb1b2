"""Random library graphs, against glibc's and musl's own loaders."""

import pytest

from testdata.graphs import build_opener, compare
from tests.support import need_tools


@pytest.mark.parametrize("musl", [False, True], ids=["glibc", "musl"])
def test_every_dlopen_says_the_same(host, tmp_path, musl):
    need_tools("musl-gcc" if musl else "gcc")
    opener, outcomes = build_opener(tmp_path, musl), set()
    for seed in range(30):
        real, ours = compare(host, opener, seed, musl)
        assert ours == real, f"seed {seed}"
        outcomes.update(line == "loads" for line in real)
    assert outcomes == {True, False}
