"""Batches for trackers: short synthetic clips, and query points with known tracks.

Frame 0 of a clip is from long before the others, which are consecutive.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.backgrounds import sample_backgrounds
from counterflow.data.labels import TrackLabels
from counterflow.data.training_data import DataSplit
from counterflow.layers.sampling import sample_patches
from counterflow.synth.bodies import BodyScenes
from counterflow.synth.dice import Dice
from counterflow.synth.scenes import Scenes

MAX_MOTION_BLUR = 8.0  # pixels
OVERSAMPLING = 6  # candidate points per query


class Queries(NamedTuple):
    """N points, in order of scene."""

    scene: Tensor  # [N]
    frame: Tensor  # [N]
    labels: TrackLabels  # [T,N]


class ClipBatch:
    """`batch_size` clips of `length` frames. If the split has labelled videos, a `real_share` of them show one."""

    frames: Tensor  # uint8 [B,T,H,W,3]

    @torch.no_grad()
    def __init__(
        self,
        rng: Dice,
        split: DataSplit,
        batch_size: int,
        length: int,
        size: int,
        cutouts: int,
        real_share: float,
        exact_labels: bool,
    ) -> None:
        self.rng, self.exact_labels = rng, exact_labels
        times = _random_times(rng, batch_size, length)

        background, self.teacher_labels = None, None
        if split.videos and split.videos.labels:
            background, labels, motion_score = sample_backgrounds(rng, split.videos, batch_size, length, real_share)
        self.scenes = Scenes(rng, split.photos, split.shapes, times, (size, size), cutouts, background)
        if background:
            xy, uncovered = self.scenes.trace_background(labels.xy)
            tolerance = labels.tolerance / background.scale[:, None, None]
            self.teacher_labels = TrackLabels(xy, labels.visible & uncovered, tolerance)
            self.teacher_weights = background.shown[:, None] * (1 + 3 * motion_score)

        moves = self.scenes.motion.origin.diff(dim=2)[:, :, 1:]
        blur = torch.cat([moves[:, :, :1], moves, moves[:, :, -1:]], 2)
        blur = blur * rng.uniform(-0.5, 0.7, batch_size, 1, 1, 1).clamp(min=0)
        blur = blur / (blur.norm(dim=-1, keepdim=True) / MAX_MOTION_BLUR).clamp(min=1)
        self.frames = self.scenes.render(blur, split.noise_std)

    @torch.no_grad()
    def sample_queries(self, count: int, sample_frames: Callable[[int, int], Tensor]) -> Queries:
        """`count` points of each clip. `sample_frames` draws query frames, in the shape given."""
        teacher, exact = self.teacher_labels, OVERSAMPLING * count
        query_frame = sample_frames(len(self.frames), exact + (teacher.xy.shape[2] if teacher else 0))
        tracks, weights = self._exact_tracks(query_frame[:, :exact])
        if teacher:
            tracks = TrackLabels(*(torch.cat(parts, 2) for parts in zip(tracks, teacher, strict=True)))
            weights = torch.cat([weights, self.teacher_weights], 1)
        return self._choose(tracks, weights, query_frame, count)

    def _exact_tracks(self, query_frame: Tensor) -> tuple[TrackLabels, Tensor]:
        """Random tracks [B,T,M] from the generator, and their sampling weights [B,M]."""
        scenes = self.scenes
        xy, visible, layer = scenes.trace(self.rng.uniform(0, scenes.size[0] - 1, *query_frame.shape, 2), query_frame)
        weights = self.exact_labels * (1 + 1.5 * (layer > 0))
        if scenes.background:  # only the teacher knows how that moves
            weights *= (layer > 0) | ~scenes.background.shown[:, None]
        return TrackLabels(xy, visible, torch.zeros_like(xy[..., 0])), weights

    def _choose(self, tracks: TrackLabels, weights: Tensor, query_frame: Tensor, count: int) -> Queries:
        """`count` of each scene's `tracks`, favouring textured points and those that are occluded for a while."""
        frames, device = self.frames, self.rng.device
        scene = torch.arange(len(frames), device=device)[:, None]
        at_query = scene, query_frame, torch.arange(query_frame.shape[1], device=device)
        known = tracks.tolerance.isfinite()
        usable = (weights > 0) & (tracks.visible & known)[at_query] & known[:, 1]

        flat_frame = (scene * frames.shape[1] + query_frame).flatten()
        patches = sample_patches(frames.flatten(0, 1), flat_frame, tracks.xy[at_query].flatten(0, 1), 5)
        texture = patches[..., 1].flatten(1).std(1).view(query_frame.shape).clamp(max=15) + 1.5
        visible = tracks.visible[:, 1:]
        occlusion = torch.where(visible.all(1), 1.0, torch.where(visible.any(1), 1.5, 0.4))
        weights = usable * weights * texture * occlusion * known.float().mean(1)

        chosen = self.rng.choose(F.threshold(weights, 0, 1e-9), count).flatten()
        scene = scene.expand(-1, count).flatten()
        tracks = tracks._replace(tolerance=tracks.tolerance.masked_fill(~usable[:, None], torch.inf))
        labels = TrackLabels(*(part[scene, :, chosen].transpose(0, 1) for part in tracks))
        return Queries(scene, query_frame[scene, chosen], labels)


class BodyBatch(ClipBatch):
    """Clips of jointed bodies over a floor."""

    @torch.no_grad()
    def __init__(self, rng: Dice, split: DataSplit, batch_size: int, length: int, size: int) -> None:
        self.rng, self.teacher_labels = rng, None
        self.bodies = BodyScenes(rng, split.photos, _random_times(rng, batch_size, length), size)
        self.frames = self.bodies.render()

    def _exact_tracks(self, query_frame: Tensor) -> tuple[TrackLabels, Tensor]:
        xy, visible, _ = self.bodies.trace(self.bodies.sample_points(query_frame), query_frame)
        return TrackLabels(xy, visible, torch.zeros_like(xy[..., 0])), torch.ones_like(xy[:, 0, :, 0])


def join_queries(batches: Sequence[ClipBatch], count: int, sample_frames: Callable[[int, int], Tensor]) -> Queries:
    """`sample_queries`, for the clips of several batches in a row."""
    _, frames, labels = zip(*(batch.sample_queries(count, sample_frames) for batch in batches), strict=True)
    frame = torch.cat(frames)
    scene = torch.arange(len(frame), device=frame.device) // count
    return Queries(scene, frame, TrackLabels(*(torch.cat(parts, 1) for parts in zip(*labels, strict=True))))


def _random_times(rng: Dice, batch_size: int, length: int) -> Tensor:
    gap = rng.log_uniform(0.025, 0.4, batch_size, 1)
    times = (gap * rng.uniform(0.8, 1.2, batch_size, length)).cumsum(1)
    times[:, :1] -= (gap * rng.log_uniform(3, 40, batch_size, 1)).clamp(max=3)
    return times
