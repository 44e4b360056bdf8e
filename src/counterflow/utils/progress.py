"""How long jobs say where they are."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from counterflow.utils.errors import InputError

Progress = Callable[[int, int], None]  # (steps done, steps in all)
Item = TypeVar("Item")
LONG_SECONDS = 120  # a job that will take longer is announced,
SAMPLE_SECONDS = 3  # once it has been timed for this long
log = logging.getLogger("counterflow")  # for what a user should hear of, though the job goes on


def reporting(items: Iterable[Item], total: int, progress: Progress | None) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        if progress:
            progress(done, total)


@contextmanager
def skipping(path: Path) -> Iterator[None]:
    """A block that may find its file unusable. The file is then named, and the job goes on."""
    try:
        yield
    except InputError as error:
        log.warning("skipping %s: %s", path.name, error)


class Forecast:
    """Says near the start of a long job how long it will take."""

    def __init__(self, unit: str) -> None:
        self.unit, self.total, self.done = unit, 0, 0.0
        self.started: float | None = None

    def expect(self, total: int) -> None:
        """Begin a job, unless this is only a part of the one under way."""
        if total > round(self.total - self.done):
            self.total, self.done, self.started = total, 0, time.monotonic()

    def advance(self, units: float) -> None:
        self.done += units
        if self.started is None or (elapsed := time.monotonic() - self.started) < SAMPLE_SECONDS:
            return
        self.started, seconds = None, elapsed / self.done * self.total
        if seconds > LONG_SECONDS:
            span = f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
            log.warning("This will take about %s on this device (%s: %s)", span, self.unit, f"{self.total:,}")
