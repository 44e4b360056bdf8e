"""A pool of worker processes, in which a crash or a stall costs one task."""

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

from pebble import ProcessPool

from counterflow.utils.errors import InputError
from counterflow.utils.progress import Progress
from counterflow.utils.torchrun import ranks

Task = TypeVar("Task")
Result = TypeVar("Result")

STALL_SECONDS = 600  # without a report of progress; pebble's own timeout would also cut off a long, healthy task
POLL_SECONDS = 0.5
_shared: dict[str, Any] = {}  # in a worker: the arrays in which each task reports


def map_in_workers(
    work: Callable[[Task, Progress], Result], tasks: Sequence[Task], workers: int | None, progress: Progress
) -> Generator[tuple[Task, Result | Exception]]:
    """Each task as it ends, with its result or the cause of its failure. By default, there is a worker to a core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = max(1, cores // ranks().local_world_size)
    workers, context = min(workers or cores, len(tasks)), multiprocessing.get_context("spawn")
    heartbeats, fractions = context.RawArray("d", len(tasks)), context.RawArray("d", len(tasks))
    waiting, running = deque(range(len(tasks))), dict[Future[Result | Exception], int]()
    while waiting:  # a worker that dies between tasks takes pebble's pool with it
        pool = ProcessPool(workers, initializer=_attach, initargs=(heartbeats, fractions), context=context)
        try:
            while running or (waiting and pool.active):
                # No more than can run, since pebble polls every task that it holds.
                while waiting and len(running) < workers and pool.active:
                    heartbeats[index := waiting.popleft()] = time.monotonic()
                    running[pool.schedule(_run, (work, tasks[index], index, max(1, cores // workers)))] = index
                wait(running, POLL_SECONDS, FIRST_COMPLETED)
                for future, index in list(running.items()):
                    if time.monotonic() - heartbeats[index] > STALL_SECONDS:
                        future.cancel()  # which ends its worker
                    if future.done():
                        yield tasks[running.pop(future)], _outcome(future)
                done = len(tasks) - len(waiting) - sum(1 - fractions[index] for index in running.values())
                progress(round(1000 * done), 1000 * len(tasks))
        finally:
            pool.stop()
            pool.join()


def _outcome(future: Future[Result | Exception]) -> Result | Exception:
    if future.cancelled():
        return TimeoutError(f"it made no progress for {STALL_SECONDS} seconds")
    if future.exception():
        return ChildProcessError("its process died, from a crash or lack of memory")
    return future.result()


def _attach(heartbeats: Any, fractions: Any) -> None:
    _shared.update(heartbeats=heartbeats, fractions=fractions)


def _run(work: Callable[[Task, Progress], Result], task: Task, index: int, threads: int) -> Result | Exception:
    def report(done: int, total: int) -> None:
        if (parent := multiprocessing.parent_process()) and not parent.is_alive():
            os._exit(1)  # it was killed, so nobody would take the result
        _shared["heartbeats"][index] = time.monotonic()
        _shared["fractions"][index] = max(_shared["fractions"][index], done / total)

    try:
        import torch

        torch.set_num_threads(threads)
        if ranks().local_rank and torch.cuda.is_available():
            torch.cuda.set_device(ranks().local_rank % torch.cuda.device_count())
        return work(task, report)
    except Exception as error:  # as text, since not every exception can be unpickled
        return RuntimeError(str(error) if isinstance(error, InputError | OSError) else repr(error))
