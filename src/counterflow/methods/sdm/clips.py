"""Generated clips for SDM, whose only labels say whether the scene or the camera is still."""

from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.data.training_data import DataSplit
from counterflow.methods.sdm.config import SdmConfig
from counterflow.synth.dice import Dice
from counterflow.synth.rigid import RigidScenes, Velocities

MAX_SPEED = 1 / 8  # of the side, for each frame
NO_FLAG, STATIC_SCENE, STATIC_CAMERA = range(3)


class Batch(NamedTuple):
    frames: Tensor  # uint8 [B,T,S,S,3]
    flags: Tensor  # [B]


def rigid_scenes(rng: Dice, split: DataSplit, config: SdmConfig, flags: Tensor, velocities: Velocities) -> RigidScenes:
    velocities = velocities._replace(camera=velocities.camera * (flags != STATIC_CAMERA)[:, None])
    return RigidScenes(rng, split.photos, split.shapes, velocities, flags != STATIC_SCENE, config.frames, config.side)


def real_clips(rng: Dice, split: DataSplit, config: SdmConfig, count: int) -> Tensor:
    assert split.videos
    return split.videos.random_clips(rng, count, config.frames, config.frame_seconds, config.side, crop=False)


def training_batch(rng: Dice, split: DataSplit, config: SdmConfig, count: int, real_share: float) -> Batch:
    """Of the generated clips, half are static scenes, a quarter have a static camera, and in the rest both move."""
    made = count - (round(count * real_share) if split.videos else 0)
    flags = torch.tensor([NO_FLAG, STATIC_SCENE, STATIC_CAMERA, STATIC_SCENE] * count, device=rng.device)[:count]
    flags[made:] = NO_FLAG
    velocities = Velocities.random(rng, made, MAX_SPEED)
    parts = [rigid_scenes(rng, split, config, flags[:made], velocities).render_clean()] if made else []
    return Batch(torch.cat(parts + ([real_clips(rng, split, config, count - made)] if made < count else [])), flags)
