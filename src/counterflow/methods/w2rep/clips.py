"""The clips that W2Rep learns from and is checked on."""

import torch
from torch import Tensor

from counterflow.data.training_data import DataSplit
from counterflow.methods.w2rep.config import W2RepConfig
from counterflow.synth.dice import Dice
from counterflow.synth.rigid import RigidScenes, Velocities

PAN_SPEEDS = (1 / 32, 1 / 16)  # shares of the side, for each frame


def pans(rng: Dice, split: DataSplit, config: W2RepConfig, directions: Tensor) -> Tensor:
    """Photographs that pan along unit `directions` [B,2], half of them behind a large moving object."""
    count = len(directions)
    velocities = Velocities.random(rng, count, PAN_SPEEDS[0])
    velocities.camera[:, :2] = directions * rng.uniform(*PAN_SPEEDS, count, 1)
    scenes = RigidScenes(
        rng, split.photos, split.shapes, velocities, rng.chance(0.5, count), config.frames, config.side
    )
    return scenes.render_clean()


def mixed_clips(rng: Dice, split: DataSplit, config: W2RepConfig, count: int, real_share: float) -> Tensor:
    real = round(count * real_share) if split.videos else 0
    parts = [pans(rng, split, config, rng.direction(count - real))] if real < count else []
    if split.videos and real:
        parts.append(split.videos.random_clips(rng, real, config.frames, config.frame_seconds, config.side, crop=True))
    return torch.cat(parts)
