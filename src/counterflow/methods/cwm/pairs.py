"""Pairs of frames to train on: pseudo-motion, and crops of real footage."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.frame_buffer import Reel
from counterflow.devices import vector
from counterflow.layers.sampling import pixel_grid
from counterflow.methods.cwm.training_config import PairConfig
from counterflow.synth.dice import Dice
from counterflow.synth.scenes import Scenes
from counterflow.training.material import Supply

CROP_SCALES = (1, 0.875, 0.75, 0.66)
# The places of a multiscale crop, as shares of the room that it has.
CROP_SPOTS = [(x / 4, y / 4) for x in range(5) for y in range(5) if x % 2 == y % 2]


class Pairs(NamedTuple):
    frames: Tensor  # [B,2,3,L,L] RGB in [0, 1], pseudo-motion first
    scenes: Scenes | None  # behind the pseudo-motion


@torch.no_grad()
def make_pairs(dice: Dice, supply: Supply, config: PairConfig, side: int) -> Pairs:
    real = round(config.real_share * config.pairs) if supply.reel else 0
    parts, scenes = [], None
    if made_up := config.pairs - real:
        times = F.pad(dice.log_uniform(0.1, 2, made_up, 1), (1, 0))
        scenes = Scenes(dice, supply.photos, supply.shapes, times, (side, side))
        # With no labels to say otherwise, creeping shade would be learned as motion.
        parts.append(scenes.render_clean().permute(0, 1, 4, 2, 3))
    if supply.reel and real:
        parts.append(_real_pairs(dice, supply.reel, config, real, side))
    return Pairs(torch.cat(parts) / 255, scenes)


def _real_pairs(dice: Dice, reel: Reel, config: PairConfig, count: int, side: int) -> Tensor:
    shot = dice.index(len(reel.first), count)
    gap = config.gap_seconds * reel.fps[shot] * (dice.uniform(0.3, 1, count) if config.crop == "zoom" else 1)
    gap = gap.round().long().clamp(min=1).minimum(reel.length[shot] - 1)
    start = (dice.uniform(0, 1, count) * (reel.length[shot] - gap)).long()
    frames = reel.frames[reel.frame_at(shot, torch.stack([start, start + gap], 1))].flatten(0, 1)
    picture = vector(frames.shape[2], frames.shape[1], device=dice.device).float()
    corners, extent = _crops(dice, config, count, picture)
    # Sampled finely and averaged, since the crop may be several times the predictor's size.
    fine = math.ceil(frames.shape[1] / side)
    places = (pixel_grid(fine * side, fine * side, device=dice.device) + 0.5) / (fine * side)
    where = (corners[:, :, None, None] + places * extent[:, None, None, None]) / picture * 2 - 1
    crops = F.grid_sample(frames.permute(0, 3, 1, 2).float(), where.flatten(0, 1), "bilinear", "border", False)
    return F.avg_pool2d(crops, fine).unflatten(0, (count, 2))


def _crops(dice: Dice, config: PairConfig, count: int, picture: Tensor) -> tuple[Tensor, Tensor]:
    """The corners [B,2,2] of both frames' crops, and their width and height [B,2]."""
    short = picture.min()
    if config.crop == "centre":
        extent, spot = short.expand(count, 2), picture.new_full((count, 2, 2), 0.5)
    elif config.crop == "multiscale":
        steps = [(a, b) for i, a in enumerate(CROP_SCALES) for j, b in enumerate(CROP_SCALES) if abs(i - j) <= 1]
        extent = short * picture.new_tensor(steps)[dice.index(len(steps), count)]
        spot = picture.new_tensor(CROP_SPOTS)[dice.index(len(CROP_SPOTS), count, 1)].expand(-1, 2, -1)
    else:  # from about the predictor's own size to the whole frame, squashed; the second crop is a little off
        extent = (picture.max() * dice.log_uniform(0.17, 1.2, count, 1)).minimum(picture)
        slip = dice.normal(count, 2, 2) * dice.log_uniform(0.005, 0.15, count, 1, 1) * extent[:, None]
        return dice.uniform(0, 1, count, 1, 2) * (picture - extent)[:, None] + slip, extent
    return spot * (picture - extent)[:, None], extent
