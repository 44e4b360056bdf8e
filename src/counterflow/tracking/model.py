"""The motion model: all that tracking, flow and evaluation know of any method."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from counterflow.layers.sampling import is_inside
from counterflow.tracking.dense import match_grid, plan_grids, upsample_matches
from counterflow.tracks.results import Matches

Encoded = TypeVar("Encoded")
Memory = dict[str, Any]  # tensors or arrays that a model keeps about its points, which run along the first axis


class Found(Matches[Tensor]):
    """Matches as a model gives them: tensors, in the user's pixels."""

    def numpy(self) -> Matches[np.ndarray]:
        """Copies, since a model may go on using its tensors."""
        return Matches(*(part.cpu().numpy().copy() for part in self))


class MotionModel(ABC, Generic[Encoded]):
    """Implement `encode` and `match`, and tracking and flow follow. No answer may depend on other points."""

    device = torch.device("cpu")
    flow_points = 40_000  # at most, on the finer grid behind `flow`
    costly_points = False  # each takes passes of its own, so as a teacher it labels few

    def expect(self, matches: int) -> None:
        """Told before a job of this many matches, so that a slow model can say how long it will take."""

    def expect_flow(self, height: int, width: int, pairs: int = 1) -> None:
        coarse, _, refined = plan_grids(height, width, self.flow_points, self.device)
        self.expect(pairs * (len(coarse) * coarse.shape[1] + refined))

    @abstractmethod
    def encode(self, rgb: np.ndarray) -> Encoded:
        """All the work that depends on one uint8 [H,W,3] frame alone."""

    @abstractmethod
    def match(self, source: Encoded, target: Encoded, xy: Tensor, guess: Tensor | None = None) -> Found:
        """Find the points `xy` [N,2] of `source` in `target`, starting from `guess` or from `xy`."""

    def remember(self, frame: Encoded, xy: Tensor) -> Memory:
        """Start to track the points `xy` of `frame`."""
        return {"xy": xy, "lost": torch.zeros_like(xy[:, 0], dtype=torch.bool)}

    def follow(self, memory: Memory, previous: Encoded, frame: Encoded, size: tuple[int, int]) -> Found:
        """Carry points on to the next frame, of `size` (height, width), and update `memory`.

        A plain chain of matches cannot know a point again, so one that is covered stays hidden.
        """
        found = self.link(previous, frame, memory["xy"])
        inside = is_inside(found.xy, *size)
        memory["lost"] = memory["lost"] | (~found.visible & inside)
        memory["xy"] = found.xy
        return found._replace(visible=inside & ~memory["lost"])

    def link(self, previous: Encoded, frame: Encoded, xy: Tensor) -> Found:
        """One link of the chain, for a model that is stricter there than in a lone match."""
        return self.match(previous, frame, xy)

    def flow(self, source: np.ndarray, target: np.ndarray) -> Found:
        """Where every pixel of `source` goes, as [H,W] maps: matches on a grid, spread along the picture."""
        height, width = source.shape[:2]
        self.expect_flow(height, width)
        match = partial(self.match, self.encode(source), self.encode(target))
        on_grid = match_grid(match, *plan_grids(height, width, self.flow_points, self.device))
        return Found(*upsample_matches(source, target, on_grid))
