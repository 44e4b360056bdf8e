"""What a tracker has to beat: standing still, and OpenCV's Lucas-Kanade and DIS."""

from abc import abstractmethod
from importlib import import_module
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.sampling import is_inside, pixel_grid, rescale
from counterflow.tracking.model import Found, Memory, MotionModel
from counterflow.utils.errors import InputError
from counterflow.utils.extras import require_extra

SIDE = 512  # both OpenCV methods follow points on grey frames of SIDE x SIDE
LINK_TOLERANCE = 2.0  # a point is hidden when its round trip misses by more, in those pixels
MATCH_TOLERANCE = 4.0
# A track's median error, fitted to labelled DAVIS and laboratory clips:
ERROR_PER_MISS = 4.0  # of the round trips' misses, which add up like a random walk
ERROR_PER_PIXEL = 0.01  # of the path's length, for the drift that is the same both ways

Grey = tuple[np.ndarray, tuple[int, int]]  # the resized picture, and the (height, width) it came from


class NoMotion(MotionModel[None]):
    def encode(self, rgb: np.ndarray) -> None:
        return None

    def match(self, source: None, target: None, xy: Tensor, guess: Tensor | None = None) -> Found:
        return Found(xy, torch.ones_like(xy[:, 0], dtype=torch.bool), torch.zeros_like(xy[:, 0]))


class _RoundTrip(MotionModel[Grey]):
    """Runs forwards, then backwards. The distance from the start is the miss, which `link` gives as its error."""

    def __init__(self) -> None:
        require_extra("baselines", "this baseline")
        self.cv2: Any = import_module("cv2")

    @abstractmethod
    def move(self, source: np.ndarray, target: np.ndarray, xy: Tensor) -> Tensor: ...

    def encode(self, rgb: np.ndarray) -> Grey:
        return self.cv2.resize(self._grey(rgb), (SIDE, SIDE), interpolation=self.cv2.INTER_AREA), rgb.shape[:2]

    def match(self, source: Grey, target: Grey, xy: Tensor, guess: Tensor | None = None) -> Found:
        found = self._round_trip(source, target, xy, MATCH_TOLERANCE)
        return found._replace(error=_expected_error(found.error, (found.xy - xy).norm(dim=-1)))

    def remember(self, frame: Grey, xy: Tensor) -> Memory:
        return super().remember(frame, xy) | {"variance": xy.new_zeros(len(xy)), "travelled": xy.new_zeros(len(xy))}

    def follow(self, memory: Memory, previous: Grey, frame: Grey, size: tuple[int, int]) -> Found:
        """A chain never corrects itself, so its error is that of all its links so far."""
        start = memory["xy"]
        found = super().follow(memory, previous, frame, size)
        memory["variance"] = memory["variance"] + found.error**2
        memory["travelled"] = memory["travelled"] + (found.xy - start).norm(dim=-1)
        return found._replace(error=_expected_error(memory["variance"].sqrt(), memory["travelled"]))

    def link(self, previous: Grey, frame: Grey, xy: Tensor) -> Found:
        return self._round_trip(previous, frame, xy, LINK_TOLERANCE)

    def _round_trip(self, source: Grey, target: Grey, xy: Tensor, tolerance: float) -> Found:
        scale = SIDE / torch.tensor(source[1][::-1])
        start = rescale(xy, scale)
        there = self.move(source[0], target[0], start)
        miss = self.move(target[0], source[0], there) - start
        visible = (miss.norm(dim=-1) <= tolerance) & is_inside(there, SIDE, SIDE)
        return Found(rescale(there, 1 / scale), visible, (miss / scale).norm(dim=-1))

    def _grey(self, rgb: np.ndarray) -> np.ndarray:
        return self.cv2.cvtColor(rgb, self.cv2.COLOR_RGB2GRAY)


class LucasKanade(_RoundTrip):
    def move(self, source: np.ndarray, target: np.ndarray, xy: Tensor) -> Tensor:
        start = xy.contiguous().numpy()
        moved, _, _ = self.cv2.calcOpticalFlowPyrLK(source, target, start, None, winSize=(15, 15), maxLevel=4)
        return torch.from_numpy(moved).view(-1, 2)


class DenseInverseSearch(_RoundTrip):
    """DIS (Kroeger et al., 2016) at its medium preset."""

    def __init__(self) -> None:
        super().__init__()
        self.solver = self.cv2.DISOpticalFlow.create(self.cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)

    def move(self, source: np.ndarray, target: np.ndarray, xy: Tensor) -> Tensor:
        return xy + _sample(self._field(source, target), xy)

    def flow(self, source: np.ndarray, target: np.ndarray) -> Found:
        """At the pictures' own size."""
        if min(source.shape[:2]) < 16:
            raise InputError("DIS needs pictures of at least 16 pixels a side")
        before, after = self._grey(source), self._grey(target)
        pixels = pixel_grid(*before.shape)
        there = pixels + self._field(before, after)
        miss = (self.move(after, before, there) - pixels).norm(dim=-1)
        error = _expected_error(miss, (there - pixels).norm(dim=-1))
        return Found(there, (miss <= MATCH_TOLERANCE) & is_inside(there, *before.shape), error)

    def _field(self, source: np.ndarray, target: np.ndarray) -> Tensor:
        return torch.from_numpy(self.solver.calc(source, target, None))


def _expected_error(miss: Tensor, travelled: Tensor) -> Tensor:
    return ERROR_PER_MISS * miss + ERROR_PER_PIXEL * travelled


def _sample(field: Tensor, xy: Tensor) -> Tensor:
    where = (xy.reshape(1, 1, -1, 2) + 0.5) / torch.tensor(field.shape[1::-1]) * 2 - 1
    values = F.grid_sample(field.permute(2, 0, 1)[None], where, padding_mode="border", align_corners=False)
    return values[0, :, 0].T.reshape(xy.shape)
