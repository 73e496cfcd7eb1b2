"""Shares a list of tasks with forked copies of this process. Whatever they do not deliver, the caller does itself."""

import marshal
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

MAX_WORKERS = 7
_MOST_SHARED = 2000  # their numbers must fit into a pipe at once


def spare_processors() -> int:
    """Zero where forking is not safe: other threads may hold locks."""
    threading = sys.modules.get("threading")
    if sys.platform != "linux" or (threading and threading.active_count() > 1):
        return 0
    return min(len(os.sched_getaffinity(0)) - 1, MAX_WORKERS)


def share(count: int, work: Callable[[int], Any], workers: int, first: Callable[[], None]) -> dict[int, Any]:
    """Run `work` once for each number below `count`, and return the results that other processes delivered.

    This process runs `first`, and then takes its turn at the queue. A worker's result of None is not delivered: that
    task is done again here, so `work` may keep what it learns in this process's memory.
    """
    queue, filling = os.pipe()
    os.write(filling, b"".join(number.to_bytes(2, "little") for number in range(min(count, _MOST_SHARED))))
    os.close(filling)
    children: dict[int, int] = {}
    delivered: dict[int, Any] = {}
    own: set[int] = set()
    try:
        for _ in range(workers):
            children.update(_start(queue, work))
        first()
        for number in _take(queue):
            work(number)
            own.add(number)
        for output in children.values():
            with open(output, "rb", closefd=False) as pipe:
                data = pipe.read()
            try:
                delivered.update(marshal.loads(data))
            except (EOFError, ValueError):
                continue  # it died
    finally:
        os.close(queue)
        for child, output in children.items():
            os.close(output)
            _end(child)
    for number in range(count):
        if number not in own and number not in delivered:
            work(number)
    return delivered


def _take(queue: int) -> Iterator[int]:
    while token := os.read(queue, 2):
        yield int.from_bytes(token, "little")


def _start(queue: int, work: Callable[[int], Any]) -> dict[int, int]:
    output, writing = os.pipe()
    try:
        child = os.fork()
    except OSError:
        os.close(output)
        os.close(writing)
        return {}
    if child == 0:
        try:
            os.close(output)
            results = {number: result for number in _take(queue) if (result := work(number)) is not None}
            with open(writing, "wb") as pipe:
                pipe.write(marshal.dumps(results))
        finally:
            os._exit(0)
    os.close(writing)
    return {child: output}


def _end(child: int) -> None:
    try:
        if os.waitpid(child, os.WNOHANG) == (0, 0):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    except ChildProcessError:
        pass  # the program that called abiscan reaps children itself
