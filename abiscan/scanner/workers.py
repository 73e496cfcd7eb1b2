"""Shares a list of tasks with forked copies of this process."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Result = TypeVar("Result")

MAX_WORKERS = 7
_MOST_TURNS = 2000  # their numbers must fit into a pipe at once


def spare_processors() -> int:
    """Return how many workers to start: none where forking is not safe, because other threads may hold locks."""
    threading = sys.modules.get("threading")
    if sys.platform != "linux" or (threading and threading.active_count() > 1):
        return 0
    return min(len(os.sched_getaffinity(0)) - 1, MAX_WORKERS)


def share(
    own: Sequence[Callable[[], Result]], shared: Sequence[Callable[[], Result]], workers: int
) -> tuple[list[Result], list[Result]]:
    """Run tasks. Returns the results that were made here, and those that workers pickled and sent.

    This process runs its `own` tasks and then takes its turn at the `shared` ones. The results of a worker that dies
    are lost, so the caller has to be able to do without any of them.
    """
    if not workers:
        return [task() for task in (*own, *shared)], []
    import pickle

    queue, filling = os.pipe()
    os.write(filling, b"".join(number.to_bytes(2, "little") for number in range(min(len(shared), _MOST_TURNS))))
    os.close(filling)

    def take_turns() -> Iterator[Result]:
        while token := os.read(queue, 2):
            yield from (task() for task in shared[int.from_bytes(token, "little") :: _MOST_TURNS])

    children: dict[int, int] = {}
    sent: list[Result] = []
    try:
        for _ in range(workers):
            children.update(_start(lambda: pickle.dumps(list(take_turns()))))
        made = [*(task() for task in own), *take_turns()]
        for output in children.values():
            with open(output, "rb", closefd=False) as pipe:
                try:
                    sent += pickle.loads(pipe.read())
                except (EOFError, pickle.UnpicklingError):
                    continue  # it died
    finally:
        os.close(queue)
        for child, output in children.items():
            os.close(output)
            _end(child)
    return made, sent


def _start(work: Callable[[], bytes]) -> dict[int, int]:
    """Fork a worker. Returns its process id and the pipe that it writes to; nothing if it cannot start."""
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
            with open(writing, "wb") as pipe:
                pipe.write(work())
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
