"""Carrying points through a video in one direction, each from its own anchor to its own end."""

from collections.abc import Generator, Iterable, Iterator

import numpy as np

from counterflow.devices import inference
from counterflow.tracking.live import LiveTracker
from counterflow.tracking.model import MotionModel
from counterflow.tracking.segments import Segments
from counterflow.tracking.threads import prefetch
from counterflow.tracks.results import Matches

FEW_POINTS = 300  # up to here, encoding a frame is work enough for half of the cores


class Sweep:
    """It can be paused between frames, and can take over another that it has caught up with."""

    def __init__(self, model: MotionModel, segments: Segments) -> None:
        self.tracker = LiveTracker(model)
        self.pending = segments.where(segments.start != segments.stop)
        self.active = segments.where(np.zeros(len(segments.key), bool))
        self.frame: int | None = None  # the last one seen

    @property
    def finished(self) -> bool:
        return len(self.pending.key) + len(self.active.key) == 0

    def run(self, frames: Iterable[tuple[int, np.ndarray]]) -> Generator[tuple[int, np.ndarray, Matches]]:
        """For each numbered frame: its number, the keys of the segments that reach it, and where they are."""
        model, starts = self.tracker.model, set(self.pending.start.tolist())
        share_cores = len(self.pending.key) + len(self.active.key) <= FEW_POINTS

        def needed(begun: bool) -> Iterator[tuple[int, np.ndarray, bool]]:
            for index, rgb in frames:
                begun = begun or index in starts
                yield index, rgb, begun

        @inference(model.device)
        def encode(frame: tuple[int, np.ndarray, bool]) -> tuple[int, np.ndarray, object]:
            index, rgb, begun = frame
            return index, rgb, model.encode(rgb) if begun and share_cores else None

        with prefetch(needed(len(self.active.key) > 0), encode, share_cores) as prepared:
            for index, rgb, encoded in prepared:
                found, keys = self.tracker.step_encoded(rgb, encoded), self.active.key
                self.frame = index
                self._release(self.active.stop == index)
                if index in starts:
                    new = self.pending.start == index
                    self.tracker.add(self.pending.xy[new])
                    self.active, self.pending = self.active.joined(self.pending.where(new)), self.pending.where(~new)
                yield index, keys, found

    def keep(self, keys: np.ndarray) -> None:
        """Give up all other segments."""
        self.pending = self.pending.where(np.isin(self.pending.key, keys))
        self._release(~np.isin(self.active.key, keys))

    def absorb(self, other: "Sweep") -> None:
        """Take over the segments of a sweep that is paused at the same frame. Both must be between runs."""
        self.tracker.absorb(other.tracker)
        self.active, self.pending = self.active.joined(other.active), self.pending.joined(other.pending)

    def _release(self, ended: np.ndarray) -> None:
        if ended.any():
            self.tracker.drop(self.tracker.ids[ended])
            self.active = self.active.where(~ended)
