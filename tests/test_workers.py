"""The report does not depend on who did the work."""

import os
from dataclasses import replace

from abiscan.scanner import alone as census
from abiscan.scanner.workers import share
from testdata.parts import other_package
from testdata.scenarios import EXT, LIBS, A, alpha, stale_alpha
from tests.support import shown


def test_workers_give_the_report_of_one_process(make, monkeypatch):
    built, reports = make(stale_alpha("other/libs"), other_package(A, runpath=LIBS), alpha(), EXT), []
    for workers in (0, 3):
        monkeypatch.setattr(census, "spare_processors", lambda count=workers: count)
        # This process dawdles, so that the workers get every task.
        monkeypatch.setattr(
            census, "share", lambda n, work, w, first: share(n, work, w, lambda: (first(), w and os.wait()))
        )
        reports.append(replace(built.scan(), seconds=0))
    assert reports[0] == reports[1]
    assert shown(reports[0]) == [("warning", "import-order")]


def test_the_tasks_of_a_worker_that_dies_are_done_here():
    parent, done = os.getpid(), []

    def work(number):
        if os.getpid() != parent:
            os._exit(1)
        done.append(number)

    assert share(5, work, 1, os.wait) == {}
    assert sorted(done) == [0, 1, 2, 3, 4]
