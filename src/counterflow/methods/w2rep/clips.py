"""The clips that W2Rep learns from and is checked on."""

import torch
from torch import Tensor

from counterflow.methods.w2rep.config import W2RepConfig
from counterflow.synth.dice import Dice
from counterflow.synth.rigid import Glides, Paces
from counterflow.training.material import Supply

SHAPES = 128
PAN_SPEEDS = (1 / 32, 1 / 16)  # shares of the side, for each frame


def pans(dice: Dice, supply: Supply, config: W2RepConfig, directions: Tensor) -> Tensor:
    """Photographs that pan along unit `directions` [B,2], half of them behind a large moving thing."""
    count = len(directions)
    paces = Paces.random(dice, count, PAN_SPEEDS[0])
    paces.camera[:, :2] = directions * dice.uniform(*PAN_SPEEDS, count, 1)
    scenes = Glides(dice, supply.photos, supply.shapes, paces, dice.chance(0.5, count), config.frames, config.side)
    return scenes.render_clean()


def mixed_clips(dice: Dice, supply: Supply, config: W2RepConfig, count: int, real_share: float) -> Tensor:
    real = round(count * real_share) if supply.reel else 0
    parts = [pans(dice, supply, config, dice.direction(count - real))] if real < count else []
    if supply.reel and real:
        parts.append(supply.reel.random_clips(dice, real, config.frames, config.frame_seconds, config.side, crop=True))
    return torch.cat(parts)
