"""Pairs of frames to train on: pseudo-motion, and crops of real footage."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.frame_buffer import FrameBuffer
from counterflow.data.training_data import DataSplit
from counterflow.devices import vector
from counterflow.layers.sampling import pixel_grid
from counterflow.methods.cwm.training_config import PairConfig
from counterflow.synth.dice import Dice
from counterflow.synth.scenes import Scenes

CROP_SCALES = (1, 0.875, 0.75, 0.66)
# The positions of a multiscale crop, as shares of the room that it has.
CROP_SPOTS = [(x / 4, y / 4) for x in range(5) for y in range(5) if x % 2 == y % 2]


class Pairs(NamedTuple):
    frames: Tensor  # [B,2,3,L,L] RGB in [0, 1], pseudo-motion first
    scenes: Scenes | None  # behind the pseudo-motion


@torch.no_grad()
def make_pairs(rng: Dice, split: DataSplit, config: PairConfig, side: int) -> Pairs:
    real = round(config.real_share * config.pairs) if split.videos else 0
    parts, scenes = [], None
    if synthetic := config.pairs - real:
        times = F.pad(rng.log_uniform(0.1, 2, synthetic, 1), (1, 0))
        scenes = Scenes(rng, split.photos, split.shapes, times, (side, side))
        # With no labels to say otherwise, creeping shade would be learned as motion.
        parts.append(scenes.render_clean().permute(0, 1, 4, 2, 3))
    if split.videos and real:
        parts.append(_real_pairs(rng, split.videos, config, real, side))
    return Pairs(torch.cat(parts) / 255, scenes)


def _real_pairs(rng: Dice, videos: FrameBuffer, config: PairConfig, count: int, side: int) -> Tensor:
    shot = rng.index(len(videos.first), count)
    gap = config.gap_seconds * videos.fps[shot] * (rng.uniform(0.3, 1, count) if config.crop == "zoom" else 1)
    gap = gap.round().long().clamp(min=1).minimum(videos.length[shot] - 1)
    start = (rng.uniform(0, 1, count) * (videos.length[shot] - gap)).long()
    frames = videos.frames[videos.frame_at(shot, torch.stack([start, start + gap], 1))].flatten(0, 1)
    picture = vector(frames.shape[2], frames.shape[1], device=rng.device).float()
    corners, extent = _crops(rng, config, count, picture)
    # Sampled finely and averaged, since the crop may be several times the predictor's size.
    fine = math.ceil(frames.shape[1] / side)
    positions = (pixel_grid(fine * side, fine * side, device=rng.device) + 0.5) / (fine * side)
    where = (corners[:, :, None, None] + positions * extent[:, None, None, None]) / picture * 2 - 1
    crops = F.grid_sample(frames.permute(0, 3, 1, 2).float(), where.flatten(0, 1), "bilinear", "border", False)
    return F.avg_pool2d(crops, fine).unflatten(0, (count, 2))


def _crops(rng: Dice, config: PairConfig, count: int, picture: Tensor) -> tuple[Tensor, Tensor]:
    """The corners [B,2,2] of both frames' crops, and their width and height [B,2]."""
    short = picture.min()
    if config.crop == "centre":
        extent, spot = short.expand(count, 2), picture.new_full((count, 2, 2), 0.5)
    elif config.crop == "multiscale":
        steps = [(a, b) for i, a in enumerate(CROP_SCALES) for j, b in enumerate(CROP_SCALES) if abs(i - j) <= 1]
        extent = short * picture.new_tensor(steps)[rng.index(len(steps), count)]
        spot = picture.new_tensor(CROP_SPOTS)[rng.index(len(CROP_SPOTS), count, 1)].expand(-1, 2, -1)
    else:  # from about the predictor's own size to the whole frame, squashed; the second crop is a little off
        extent = (picture.max() * rng.log_uniform(0.17, 1.2, count, 1)).minimum(picture)
        jitter = rng.normal(count, 2, 2) * rng.log_uniform(0.005, 0.15, count, 1, 1) * extent[:, None]
        return rng.uniform(0, 1, count, 1, 2) * (picture - extent)[:, None] + jitter, extent
    return spot * (picture - extent)[:, None], extent
