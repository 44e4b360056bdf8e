"""Jointed bodies of ellipsoids, and how they move: they walk, dart, turn in the picture and turn in depth.

Shapes: B scenes, M bodies, J parts of a body, T frames. x is right, y is down, and z points away from the camera.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.devices import vector
from counterflow.synth.dice import Dice
from counterflow.synth.motion import smooth_noise

PARENTS = (0, 0, 0, 0, 0, 0, 3, 4, 5, 6)  # of the parts after the torso: head, tail, four limbs and their lower halves
PARTS = 1 + len(PARENTS)


class Ellipsoids(NamedTuple):
    centre: Tensor  # [B,T,M*J,3]
    axes: Tensor  # [B,T,M*J,3,3] from the unit sphere to offsets from the centre


def random_bodies(rng: Dice, times: Tensor, side: int, bodies: int, alike: Tensor) -> Ellipsoids:
    """Bodies in pictures of `side` pixels. Where `alike` [B], a scene's bodies all have one build."""
    scenes = len(times)

    def build(values: Tensor) -> Tensor:
        return torch.where(alike.view(-1, *[1] * (values.ndim - 1)), values[:, :1], values)

    def swing(low: float, high: float, channels: int, rate: float = 1) -> Tensor:
        return rng.log_uniform(low, high, scenes, bodies, 1, 1) * smooth_noise(rng, rate * times, bodies, channels)

    # Half-lengths run from a ball of a few pixels to a torso that fills the picture.
    size = build(rng.log_uniform(0.025, 0.45, scenes, bodies, 1, 1)) * side
    is_ball = (size < 0.07 * side) & build(rng.chance(0.5, scenes, bodies, 1, 1))
    girth = torch.where(is_ball, 1, build(rng.log_uniform(0.2, 0.7, scenes, bodies, 1, 2)))
    radii = [size * F.pad(girth, (1, 0), value=1)]

    darts = rng.chance(0.3, scenes, bodies, 1, 1) * (rng.chance(0.3, scenes, bodies, times.shape[1], 1))
    dart = (
        darts * rng.log_uniform(4, 28, scenes, bodies, 1, 1) * rng.direction(scenes, bodies, times.shape[1])
    ).cumsum(2)
    xy = side * (rng.uniform(0.15, 0.85, scenes, bodies, 1, 2) + swing(0.03, 0.5, 2)) + dart
    centres = [torch.cat([xy, (side * rng.normal(scenes, bodies, 1, 1)).expand_as(xy[..., :1])], -1)]
    heading = (
        rng.uniform(0, math.tau, scenes, bodies, 1, 1)
        + swing(0.05, 0.9, 1)
        + 0.3 * (darts * dart[..., :1].sin()).cumsum(2)
    )
    in_depth = rng.uniform(-1, 1, scenes, bodies, 1, 2) + swing(0.03, 1.2, 2)
    poses = [_rotation(F.pad(heading, (2, 0))) @ _rotation(F.pad(in_depth * rng.chance(0.7, scenes, 1, 1, 1), (0, 1)))]

    thinness = build(rng.log_uniform(0.07, 0.3, scenes, bodies, 1, 1))
    has_limbs = ~is_ball & build(rng.chance(0.85, scenes, bodies, 1, 1))
    for part, parent in enumerate(PARENTS, 1):
        if part < 3:  # head and tail
            joint, rest = vector(0.85 if part == 1 else -0.85, 0, 0, device=rng.device), math.pi * (part - 1)
        elif parent == 0:
            along, across = 0.5 - (part % 2), 0.7 if part < 5 else -0.7
            joint, rest = vector(along, across, 0, device=rng.device), math.copysign(math.pi / 2 - along, across)
        else:
            joint, rest = vector(0.85, 0, 0, device=rng.device), 0
        length = size * build(rng.uniform(0.3, 0.45 if part == 1 else 0.75, scenes, bodies, 1, 1))
        width = length * (0.7 if part == 1 else thinness)
        shown = ~is_ball if part < 3 else has_limbs
        radii.append(torch.cat([length, width, width], -1).clamp(min=0.7) * shown + 1e-3)
        bend = swing(0.05, 0.5, 3) if part == 1 else swing(0.1, 0.9, 3, rate=4)
        bend = (bend + 0.4 * build(rng.normal(scenes, bodies, 1, 3))) * vector(0.5, 0.5, 1, device=rng.device)
        poses.append(poses[parent] @ _rotation(bend + vector(0, 0, rest, device=rng.device)))
        attached = centres[parent] + (poses[parent] @ (joint * radii[parent])[..., None])[..., 0]
        centres.append(attached + 0.85 * length * poses[part][..., 0])

    axes = torch.stack([pose * radius[..., None, :] for pose, radius in zip(poses, radii, strict=True)], 2)
    return Ellipsoids(*(part.flatten(1, 2).transpose(1, 2) for part in (torch.stack(centres, 2), axes)))


def _rotation(turn: Tensor) -> Tensor:
    """Matrices [...,3,3] for rotation vectors [...,3]."""
    identity = torch.eye(3, device=turn.device).expand(*turn.shape, 3)
    return torch.linalg.matrix_exp(torch.linalg.cross(identity, turn[..., None, :].expand_as(identity)).contiguous())
