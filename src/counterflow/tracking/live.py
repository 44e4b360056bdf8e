"""Tracking one frame at a time."""

from collections.abc import Set
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from counterflow.devices import inference
from counterflow.media.pixels import to_rgb
from counterflow.tracking.model import Memory, MotionModel
from counterflow.tracks.points import as_positions, check_inside
from counterflow.tracks.results import Matches
from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_point_count


class LiveTracker:
    """Frame in, answer out. Time and memory depend on the points held, not on the frames gone by."""

    def __init__(self, model: MotionModel) -> None:
        self.model = model
        self._next_id = 0
        self.reset()

    def reset(self) -> None:
        """Forget all points and the last frame, as before a new shot. Ids are not reused."""
        self.ids = np.empty(0, np.int64)
        self._memory: Memory = {}
        self._waiting = np.empty((0, 2), np.float32)  # points added before any frame
        self._rgb: np.ndarray | None = None
        self._encoded: object = None

    def add(self, points: ArrayLike) -> np.ndarray:
        """Track `points` [N,2] of the last frame given, or of the first if none was. Returns their ids."""
        xy = as_positions(points)
        check_point_count(len(self.ids) + len(xy))
        if self._rgb is None:
            self._waiting = np.concatenate([self._waiting, xy])
        else:
            check_inside(xy, self._rgb.shape[1], self._rgb.shape[0])
            self._start(xy)
        return self._new_ids(len(xy))

    def drop(self, ids: ArrayLike) -> None:
        """Stop tracking the points with these ids, or those where a mask over `self.ids` is true."""
        ids = np.asarray(list(ids) if isinstance(ids, Set) else ids)
        if ids.dtype == bool:
            if ids.shape != self.ids.shape:
                raise InputError(f"a mask needs a value for each of the {len(self.ids)} points, not {list(ids.shape)}")
            ids = self.ids[ids]
        if unknown := np.setdiff1d(ids, self.ids).tolist():
            raise InputError(f"no point has the id {unknown[0]}")
        keep = ~np.isin(self.ids, ids)
        self.ids = self.ids[keep]
        if self._rgb is None:
            self._waiting = self._waiting[keep]
        with inference(self.model.device):
            self._memory = {name: value[keep] for name, value in self._memory.items()}

    def step(self, frame: ArrayLike) -> Matches:
        """Where the points are in the next frame, in the order of `self.ids`."""
        return self.step_encoded(to_rgb(frame).copy(), None)  # cameras reuse their buffers

    def step_encoded(self, rgb: np.ndarray, encoded: object) -> Matches:
        """`step`, for a uint8 RGB frame that the model may already have encoded."""
        height, width = rgb.shape[:2]
        if self._rgb is None:
            check_inside(self._waiting, width, height)
        elif rgb.shape != self._rgb.shape:
            before = f"{self._rgb.shape[1]}x{self._rgb.shape[0]}"
            raise InputError(f"this frame is {width}x{height}, but the last was {before}: call reset() first")

        if self._rgb is None or len(self.ids) == 0:
            self._rgb, self._encoded = rgb, encoded
            xy, self._waiting = self._waiting, self._waiting[:0]
            self._start(xy)
            return Matches.exact(xy)
        with inference(self.model.device):
            encoded = self.model.encode(rgb) if encoded is None else encoded
            found = self.model.follow(self._memory, self._encoded, encoded, (height, width))
            self._rgb, self._encoded = rgb, encoded
            return found.numpy()

    def absorb(self, other: "LiveTracker") -> None:
        """Take over the points of a tracker whose last frame was the same. They get new ids."""
        if len(other.ids):
            self._new_ids(len(other.ids))
            self._encoded = other._encoded
            with inference(self.model.device):
                self._hold(other._memory)

    def _new_ids(self, count: int) -> np.ndarray:
        ids = np.arange(self._next_id, self._next_id + count)
        self.ids, self._next_id = np.concatenate([self.ids, ids]), self._next_id + count
        return ids

    def _start(self, xy: np.ndarray) -> None:
        if len(xy) == 0:
            return
        assert self._rgb is not None
        with inference(self.model.device):
            if self._encoded is None:
                self._encoded = self.model.encode(self._rgb)
            self._hold(self.model.remember(self._encoded, torch.tensor(xy, device=self.model.device)))

    def _hold(self, new: Memory) -> None:
        self._memory = {name: _join(self._memory[name], new[name]) for name in new} if self._memory else new


def _join(old: Any, new: Any) -> Any:
    return torch.cat([old, new]) if isinstance(old, torch.Tensor) else np.concatenate([old, new])
