"""Rigid scenes: a camera and one cut-out, each moving at a constant velocity."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.sampling import pixel_grid
from counterflow.synth.dice import Dice
from counterflow.synth.motion import rigid_motion
from counterflow.synth.scenes import Scenes


class Velocities(NamedTuple):
    """What changes from one frame to the next, in B scenes. Shifts are shares of the picture's side."""

    camera: Tensor  # [B,4] the background's shift in x and y, its log magnification, and its rotation in radians
    object: Tensor  # [B,2] the cut-out's shift against the background

    @classmethod
    def random(cls, rng: Dice, count: int, fastest: float) -> "Velocities":
        shift = rng.uniform(-fastest, fastest, 2, count, 2)
        return cls(torch.cat([shift[0], rng.uniform(-fastest, fastest, count, 2) / 2], 1), shift[1])


class RigidScenes(Scenes):
    """Square scenes of `frames` frames. The cut-out shows only where `present` [B] is true."""

    def __init__(
        self, rng: Dice, photos: Tensor, shapes: Tensor, velocities: Velocities, present: Tensor, frames: int, side: int
    ) -> None:
        count, times = len(present), torch.arange(frames, device=rng.device) - (frames - 1) / 2
        fullest = shapes[(shapes > 0).sum((1, 2, 3)).topk(len(shapes) // 4).indices]
        super().__init__(rng, photos, fullest, times.expand(count, -1), (side, side), cutouts=1)
        self.shapes = self.shapes.where(present[:, None, None, None], -1)
        self.radius[:, 1] = side * rng.uniform(0.3, 0.45, count)
        self.solid, self.slide = torch.ones_like(self.solid), torch.zeros_like(self.slide)
        self.textures = F.interpolate(self.textures.float(), 2 * side, mode="bilinear", antialias=True)
        self.texture_scale = rng.uniform(0.9, 1.4, count, 2, 1, 1, 1) / side
        self.texture_shift = self.texture_shift / 3

        camera = velocities.camera[:, None, None] * times[:, None]
        shift, zoom, angle = (part.expand(-1, 2, -1, -1) for part in camera.split([2, 1, 1], -1))
        own = rng.uniform(-0.2, 0.2, count, 1, 2) + velocities.object[:, None] * times[:, None]
        origin = side * (0.5 + shift + torch.stack([torch.zeros_like(own), own], 1))
        self.motion = rigid_motion(origin, angle, zoom.exp())

    def masks(self) -> Tensor:
        """bool [B,T,H,W]: where the cut-out is."""
        pixels = pixel_grid(*self.size, device=self.rng.device).flatten(0, 1).T
        return (self._front_layer(self.motion.to_layer(pixels)) == 1).unflatten(-1, self.size)
