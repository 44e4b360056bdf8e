"""Generated clips for SDM, whose only labels say whether the scene or the camera is still."""

from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.methods.sdm.config import SdmConfig
from counterflow.synth.dice import Dice
from counterflow.synth.rigid import Glides, Paces
from counterflow.training.material import Supply

SHAPES = 256
FASTEST = 1 / 8  # of the side, for each frame
NO_FLAG, STATIC_SCENE, STATIC_CAMERA = range(3)


class Batch(NamedTuple):
    frames: Tensor  # uint8 [B,T,S,S,3]
    flags: Tensor  # [B]


def glides(dice: Dice, supply: Supply, config: SdmConfig, flags: Tensor, paces: Paces) -> Glides:
    paces = paces._replace(camera=paces.camera * (flags != STATIC_CAMERA)[:, None])
    return Glides(dice, supply.photos, supply.shapes, paces, flags != STATIC_SCENE, config.frames, config.side)


def real_clips(dice: Dice, supply: Supply, config: SdmConfig, count: int) -> Tensor:
    assert supply.reel
    return supply.reel.random_clips(dice, count, config.frames, config.frame_seconds, config.side, crop=False)


def training_batch(dice: Dice, supply: Supply, config: SdmConfig, count: int, real_share: float) -> Batch:
    """Of the generated clips, half are static scenes, a quarter have a static camera, and in the rest both move."""
    made = count - (round(count * real_share) if supply.reel else 0)
    flags = torch.tensor([NO_FLAG, STATIC_SCENE, STATIC_CAMERA, STATIC_SCENE] * count, device=dice.device)[:count]
    flags[made:] = NO_FLAG
    parts = (
        [glides(dice, supply, config, flags[:made], Paces.random(dice, made, FASTEST)).render_clean()] if made else []
    )
    return Batch(torch.cat(parts + ([real_clips(dice, supply, config, count - made)] if made < count else [])), flags)
