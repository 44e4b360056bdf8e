"""Preparing the next frames while this one is being tracked."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Item = TypeVar("Item")
AHEAD = 3


@contextmanager
def made_ahead(items: Iterator[Item], share_cores: bool) -> Iterator[Iterator[Item]]:
    """The same items, which may not be None, made in a second thread.

    With `share_cores`, each thread gets half of torch's threads. Small tensors keep few cores busy, so two
    jobs side by side finish sooner than each in turn on all cores.
    """
    threads = torch.get_num_threads()
    each = max(1, threads // 2) if share_cores else threads

    def results(worker: ThreadPoolExecutor) -> Iterator[Item]:
        pending = deque(worker.submit(next, items, None) for _ in range(AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(worker.submit(next, items, None))
            yield item

    torch.set_num_threads(each)
    try:
        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(each,)) as worker:
            yield results(worker)
    finally:
        torch.set_num_threads(threads)
