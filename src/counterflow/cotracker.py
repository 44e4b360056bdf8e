"""CoTracker's two predictor calls (Karaev et al., 2024), so that a script switches by changing its import."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.catalog import ModelLike, load_model
from counterflow.media.video import StillSequence
from counterflow.tracking.clip import track_clip
from counterflow.tracking.segments import Segments
from counterflow.tracking.sweep import Sweep
from counterflow.tracks.points import as_points
from counterflow.tracks.results import Matches
from counterflow.utils.errors import InputError
from counterflow.utils.limits import MAX_POINTS


class _Predictor(nn.Module):
    interp_shape = (384, 512)  # the (height, width) at which CoTracker works, and so lays out its grids
    support_grid_size = 6

    def __init__(self, checkpoint: Any = None, *_: Any, model: ModelLike = "fast", **__: Any) -> None:
        """CoTracker's own arguments, which choose its weights and window, are accepted and have no effect."""
        super().__init__()
        self.model = model

    def _make_queries(
        self, video: Tensor, queries: Tensor | None, side: int, frame: int, mask: Tensor | None = None
    ) -> np.ndarray:
        """float32 [B,N,3], as given or on CoTracker's grids."""
        if video.ndim != 5 or video.shape[2] != 3:
            raise InputError(f"the video must be shaped [B,T,3,H,W], not {list(video.shape)}")
        if queries is not None:
            if queries.ndim != 3 or queries.shape[::2] != (len(video), 3):
                raise InputError(f"queries must be shaped [{len(video)},N,3], not {list(queries.shape)}")
            return queries.detach().float().cpu().numpy()
        height, width = video.shape[3:]
        if side:
            margin, sizes = self.interp_shape[1] / 64, self.interp_shape[::-1]
            axes = [np.linspace(margin, size - margin, side) if side > 1 else np.array([size / 2]) for size in sizes]
            xy = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
            if mask is not None:
                x, y = xy.round().astype(int).T
                xy = xy[F.interpolate(mask[:1].float(), self.interp_shape)[0, 0].cpu().numpy()[y, x] != 0]
            xy = xy * self._to_pixels(video)
        else:
            xy = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).reshape(-1, 2)
            stride = math.ceil(math.sqrt(len(xy) / (0.9 * MAX_POINTS)))
            xy = xy[(xy % stride == 0).all(1)]
        return np.tile(np.insert(xy, 0, frame, 1).astype(np.float32), (len(video), 1, 1))

    def _to_pixels(self, video: Tensor) -> np.ndarray:
        """The (x, y) scale from `interp_shape` to the video's size."""
        return (np.subtract(video.shape[3:], 1) / np.subtract(self.interp_shape, 1))[::-1]


class CoTrackerPredictor(_Predictor):
    def forward(
        self,
        video: Tensor,
        queries: Tensor | None = None,
        segm_mask: Tensor | None = None,
        grid_size: int = 0,
        grid_query_frame: int = 0,
        backward_tracking: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """From `video` [B,T,3,H,W] in 0 to 255 and `queries` [B,N,3] as (t, x, y), to [B,T,N,2] and bool [B,T,N]."""
        points = self._make_queries(video, queries, grid_size, grid_query_frame, segm_mask)
        model, found = load_model(self.model, str(video.device)), Matches.blank(*video.shape[:2], points.shape[1])
        if points.size:  # a mask may leave none
            for item, clip in enumerate(video):
                frames = StillSequence(_frames(clip), "the video")
                found.put(item, track_clip(model, frames, as_points(points[item]), backward_tracking).found)
        return _as_tensors(found, points, video.device)


class CoTrackerOnlinePredictor(_Predictor):
    step = 8

    def forward(
        self,
        video_chunk: Tensor,
        is_first_step: bool = False,
        queries: Tensor | None = None,
        grid_size: int = 5,
        grid_query_frame: int = 0,
        add_support_grid: bool = False,
    ) -> tuple[Tensor, Tensor] | tuple[None, None]:
        """The first step takes the queries. Each later chunk starts `step` frames after the one before.

        The answer is for all frames so far. Points need no support, so `add_support_grid` has no effect.
        """
        if is_first_step:
            model = load_model(self.model, str(video_chunk.device))
            points = self._points = self._make_queries(video_chunk, queries, grid_size, grid_query_frame)
            scaled = points / (1, *self._to_pixels(video_chunk))  # as CoTracker keeps them
            self.queries = torch.tensor(scaled, dtype=torch.float32, device=video_chunk.device)
            self._chunks, self._found = 0, Matches.blank(len(points), 0, points.shape[1])
            numbers = np.arange(points.shape[1])
            self._sweeps = [
                Sweep(model, Segments(numbers, one[:, 0].astype(int), 0 * numbers - 1, one[:, 1:])) for one in points
            ]
            return None, None
        if not hasattr(self, "_sweeps"):
            raise InputError("call with is_first_step=True first")
        first, seen = self._chunks * self.step, self._found.xy.shape[1]
        if first > seen:
            raise InputError(f"each chunk but the last must have at least {self.step} frames")
        self._chunks, earlier = self._chunks + 1, self._found
        self._found = Matches.blank(len(self._points), max(seen, first + video_chunk.shape[1]), self._points.shape[1])
        self._found.put(np.s_[:, :seen], earlier)
        for item, (sweep, clip) in enumerate(zip(self._sweeps, video_chunk, strict=True)):
            for index, columns, found in sweep.run(enumerate(_frames(clip[seen - first :]), seen)):
                self._found.put((item, index, columns), found)
        return _as_tensors(self._found, self._points, video_chunk.device)


def _frames(clip: Tensor) -> list[np.ndarray]:
    return [
        picture.detach().float().round().clamp(0, 255).byte().permute(1, 2, 0).contiguous().cpu().numpy()
        for picture in clip
    ]


def _as_tensors(found: Matches, queries: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """Of `found` [B,T,N]. CoTracker's callers expect no NaN, so an untracked point waits, hidden, at its query."""
    at_query = np.arange(found.xy.shape[1])[:, None] == queries[:, None, :, 0]
    xy = np.where(np.isnan(found.xy), queries[:, None, :, 1:], found.xy)
    return torch.tensor(xy, device=device), torch.tensor(found.visible | at_query, device=device)
