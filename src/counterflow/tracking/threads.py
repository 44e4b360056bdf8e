"""Keeping every core busy. Small tensors use few cores well, so jobs in parallel beat each in turn on all cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from counterflow.devices import SINGLE_THREADED

Item = TypeVar("Item")
Result = TypeVar("Result")
PREFETCH = 3
MAX_THREADS = 8  # more would only queue for Python's lock

_counts_to_restore: list[int] = []  # shared, so that of calls that overlap, the last to end restores the first's


@contextmanager
def prefetch(items: Iterator[Item], prepare: Callable[[Item], Result], share_cores: bool) -> Iterator[Iterator[Result]]:
    """`prepare` of each item, in order. One thread reads the items, which may not be None, and another prepares them.

    With `share_cores`, those threads and the caller's each get half of torch's threads.
    """
    each = max(1, torch.get_num_threads() // 2) if share_cores else torch.get_num_threads()

    def finish(read: Future[Item | None]) -> Result | None:
        return None if (item := read.result()) is None else prepare(item)

    def results(reader: ThreadPoolExecutor, maker: ThreadPoolExecutor) -> Iterator[Result]:
        pending = deque(maker.submit(finish, reader.submit(next, items, None)) for _ in range(PREFETCH))
        while (result := pending.popleft().result()) is not None:
            pending.append(maker.submit(finish, reader.submit(next, items, None)))
            yield result

    with ThreadPoolExecutor(1) as reader, _workers(1, each) as maker:
        yield results(reader, maker)


def parallel_map(job: Callable[[Item], Result], items: Sequence[Item], device: torch.device) -> list[Result]:
    """`job` of each item, with torch's threads shared among them."""
    threads = torch.get_num_threads()
    if (count := min(threads, len(items), MAX_THREADS)) < 2 or device.type in SINGLE_THREADED:
        return [job(item) for item in items]
    with _workers(count, threads // count) as workers:
        return list(workers.map(torch.inference_mode()(job), items))


@contextmanager
def _workers(count: int, each: int) -> Iterator[ThreadPoolExecutor]:
    """Threads in which, as in the caller's for so long, torch uses `each` threads."""
    before, workers = torch.get_num_threads(), ThreadPoolExecutor(count, "", torch.set_num_threads, (each,))
    _counts_to_restore.append(before)
    torch.set_num_threads(each)
    try:
        yield workers
    finally:
        workers.shutdown(cancel_futures=True)
        torch.set_num_threads(max(before, _counts_to_restore.pop()))
