"""Carrying points through a video in one direction, each from its own anchor to its own end."""

from collections.abc import Generator, Iterable, Iterator

import numpy as np
import torch

from counterflow.tracking.live import LiveTracker
from counterflow.tracking.model import MotionModel
from counterflow.tracking.segments import Legs
from counterflow.tracking.threads import made_ahead
from counterflow.tracks.results import Matches

FEW_POINTS = 300  # up to here, encoding a frame is work enough for half of the cores


class Sweep:
    """It can be paused between frames, and can take over another that it has caught up with."""

    def __init__(self, model: MotionModel, legs: Legs) -> None:
        self.tracker = LiveTracker(model)
        self.waiting = legs.where(legs.start != legs.stop)
        self.held = legs.where(np.zeros(len(legs.key), bool))
        self.frame: int | None = None  # the last one seen

    @property
    def finished(self) -> bool:
        return len(self.waiting.key) + len(self.held.key) == 0

    def run(self, frames: Iterable[tuple[int, np.ndarray]]) -> Generator[tuple[int, np.ndarray, Matches]]:
        """For each numbered frame: its number, the keys of the legs that reach it, and where they are."""
        model, starts = self.tracker.model, set(self.waiting.start.tolist())
        share_cores = len(self.waiting.key) + len(self.held.key) <= FEW_POINTS

        def needed(begun: bool) -> Iterator[tuple[int, np.ndarray, bool]]:
            for index, rgb in frames:
                begun = begun or index in starts
                yield index, rgb, begun

        @torch.inference_mode()
        def encode(frame: tuple[int, np.ndarray, bool]) -> tuple[int, np.ndarray, object]:
            index, rgb, begun = frame
            return index, rgb, model.encode(rgb) if begun and share_cores else None

        with made_ahead(needed(len(self.held.key) > 0), encode, share_cores) as prepared:
            for index, rgb, encoded in prepared:
                found, keys = self.tracker.step_encoded(rgb, encoded), self.held.key
                self.frame = index
                self._release(self.held.stop == index)
                if index in starts:
                    new = self.waiting.start == index
                    self.tracker.add(self.waiting.xy[new])
                    self.held, self.waiting = self.held.joined(self.waiting.where(new)), self.waiting.where(~new)
                yield index, keys, found

    def keep(self, keys: np.ndarray) -> None:
        """Give up all other legs."""
        self.waiting = self.waiting.where(np.isin(self.waiting.key, keys))
        self._release(~np.isin(self.held.key, keys))

    def absorb(self, other: "Sweep") -> None:
        """Take over the legs of a sweep that is paused at the same frame. Both must be between runs."""
        self.tracker.absorb(other.tracker)
        self.held, self.waiting = self.held.joined(other.held), self.waiting.joined(other.waiting)

    def _release(self, ended: np.ndarray) -> None:
        if ended.any():
            self.tracker.drop(self.tracker.ids[ended])
            self.held = self.held.where(~ended)
