"""Clips of known motion, made by sliding a window over a photograph.

A label is the window's speed (x, y). The picture's content moves the opposite way.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.devices import vector
from counterflow.methods.mosi.config import MosiConfig
from counterflow.synth.dice import Dice

SQUARE_SIDES = (0.3, 0.5)  # of the moving square, as shares of the window's
GREY_PROBABILITY = 0.3


class Clips(NamedTuple):
    frames: Tensor  # uint8 [B,T,L,L,3]
    labels: Tensor  # [B] indices into the label pool
    moving: Tensor  # bool [B,L,L]


def label_pool(speeds: int) -> Tensor:
    """Every label [4*speeds+1,2]: along x, then along y, then standing still."""
    steps = [step for step in range(-speeds, speeds + 1) if step]
    return torch.tensor([*((step, 0) for step in steps), *((0, step) for step in steps), (0, 0)])


def make_clips(rng: Dice, photos: Tensor, config: MosiConfig, masked: bool, centred: bool = False) -> Clips:
    """Each of `photos` [S,3,*,*] under every label, so that appearance says nothing of the label."""
    pool, side, room = label_pool(config.speeds).to(rng.device), config.side, config.source_side - config.side
    sources = F.interpolate(photos.float(), config.source_side, mode="bilinear", antialias=True).round().byte()
    # Mirroring a finished clip would make left and right look alike.
    sources = torch.where(rng.chance(0.5, len(photos), 1, 1, 1), sources.flip(-1), sources).permute(0, 2, 3, 1)
    number = torch.arange(len(photos) * len(pool), device=rng.device)
    source, labels = number // len(pool), number % len(pool)

    travel = room * pool[labels] / config.speeds
    lowest, highest = (-travel).clamp(min=0).ceil(), (room - travel).clamp(max=room).floor()
    start = (room - travel) / 2 if centred else lowest + rng.uniform(0, 1, *travel.shape) * (highest + 1 - lowest)
    time = torch.arange(config.frames, device=rng.device)[:, None]
    corner = (start.floor()[:, None] + travel[:, None] * time / (config.frames - 1)).floor().long().clamp(0, room)
    windows = sources.unfold(1, side, 1).unfold(2, side, 1)
    frames = windows[source[:, None], corner[..., 1], corner[..., 0]].movedim(2, -1)

    share = rng.uniform(*SQUARE_SIDES, len(number), 1, 1) if masked else vector(1, device=rng.device)
    square = (share * side).floor()
    top_left = (rng.uniform(0, 1, len(number), 2, 1) * (side - square + 1)).floor()
    offset = torch.arange(side, device=rng.device) - top_left
    inside = (offset >= 0) & (offset < square)
    moving = inside[:, 0, :, None] & inside[:, 1, None, :]
    frozen = frames[number, rng.index(config.frames, len(number))]
    return Clips(torch.where(moving[:, None, :, :, None], frames, frozen[:, None]), labels, moving)


def jitter_colours(rng: Dice, frames: Tensor, strength: float) -> Tensor:
    """Change each frame's brightness, contrast, saturation and hue, and turn some clips grey.

    It comes after the mask, or only the square would flicker.
    """
    each = (*frames.shape[:2], 1, 1)
    brightness, contrast, saturation = rng.uniform(1 - strength, 1 + strength, 3, *each)
    saturation = saturation * ~rng.chance(GREY_PROBABILITY, len(frames), 1, 1, 1)
    hue, identity = rng.uniform(-strength, strength, *each) * math.pi, torch.eye(3, device=rng.device)
    grey = torch.full_like(identity, 1 / 3)
    quarter_turn = (identity.roll(1, 0) - identity.roll(1, 1)) / math.sqrt(3)  # round the grey axis
    mix = grey + saturation * (hue.cos() * (identity - grey) + hue.sin() * quarter_turn)
    pixels = frames.flatten(2, 3).float()
    level = (1 - contrast) * pixels.mean((2, 3), keepdim=True)
    return (pixels @ (brightness * contrast * mix)).add_(brightness * level).clamp_(0, 255).view(frames.shape)
