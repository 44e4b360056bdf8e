"""Letting any motion model label unlabelled footage, and keeping what it can retrace."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.labels import HIDDEN_SLACK, LabelCache, ShotLabels
from counterflow.data.video_dataset import Footage
from counterflow.layers.sampling import is_inside
from counterflow.synth.dice import Dice
from counterflow.tracking.clip import track_frames
from counterflow.tracking.model import MotionModel
from counterflow.training.config import LabelConfig
from counterflow.training.distributed import rank, rank_count, wait_for_peers
from counterflow.utils.progress import Progress, reporting

LEAST_SLACK = 0.3
HIDDEN_FRAMES = 6  # for which a point that never comes back is known to be hidden
CELL = 4  # points are drawn from cells of this many pixels


class Labelling(NamedTuple):
    shot_frames: int
    frame_step: int
    points: int
    tolerance: float


def plan_labelling(config: LabelConfig, costly: bool) -> Labelling:
    frames, step, points = (2, 5, 32) if costly else (32, 1, 256)
    return Labelling(config.shot_frames or frames, config.frame_step or step, config.points or points, config.tolerance)


def label_footage(
    teacher: MotionModel, footage: Footage, cache: LabelCache, config: Labelling, progress: Progress | None = None
) -> None:
    """Fill `cache` with the labels that it lacks. Ranks share the shots."""
    mine = footage.shots[rank() :: rank_count()]
    for _, frames in reporting(footage.read_each(mine), len(mine), progress):
        if not cache.path(frames).exists():
            cache.save(frames, label_shot(teacher, frames, config))
    wait_for_peers()


def label_shot(teacher: MotionModel, frames: np.ndarray, config: Labelling) -> ShotLabels:
    """Track points of the first frame until they were last seen, and then back. Keep those that come home."""
    start = lively_points(frames, config.points)
    xy, visible = track_frames(teacher, frames, torch.zeros(len(start)), start)
    time = torch.arange(len(frames))[:, None]
    last_seen = (visible * time).amax(0)
    turn = xy[last_seen, torch.arange(len(start))]
    back_xy, back_visible = (
        part.flip(0) for part in track_frames(teacher, frames[::-1], len(frames) - 1 - last_seen, turn)
    )

    dispute = (xy - back_xy).norm(dim=-1)
    agreed = visible & back_visible & (dispute < config.tolerance)
    hidden = ~visible & ~back_visible & (time <= last_seen + HIDDEN_FRAMES)
    slack = torch.where(agreed, LEAST_SLACK + dispute.maximum(dispute[0]) / 2, torch.inf)
    slack[hidden] = HIDDEN_SLACK
    slack[~is_inside(xy, *frames.shape[1:3])] = torch.inf  # lessons mirror the picture there
    return ShotLabels(*(part[:, agreed[0]] for part in (xy, visible, slack)))


def lively_points(frames: np.ndarray, count: int) -> Tensor:
    """Random points [N,2] of the first frame, more of them where it has detail and where it changes."""
    grey = torch.tensor(frames[[0, min(3, len(frames) - 1)], :, :, 1]).float()
    first, later = F.avg_pool2d(grey, CELL)
    detail = (F.avg_pool2d(grey[:1].square(), CELL)[0] - first.square()).clamp(min=0).sqrt()
    change = F.avg_pool2d((first - later).abs().clamp(max=25)[None], 5, 1, 2)[0]
    odds = (detail.clamp(max=10) + 0.5) * (change + 1)
    dice = Dice(0)
    cell = dice.choose(odds.flatten(), min(count, odds.numel()))
    corner = torch.stack([cell % odds.shape[1], cell // odds.shape[1]], -1) * CELL
    return corner + dice.uniform(0, CELL - 1, len(cell), 2)
