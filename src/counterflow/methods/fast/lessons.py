"""What the tracker practises on: short clips of pseudo-motion, and points with known tracks.

Frame 0 of a clip is from long ago. The others follow one another, as in a video.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.layers.sampling import sample_patches
from counterflow.methods.fast.config import TrackerTraining
from counterflow.synth.dice import Dice
from counterflow.synth.scenes import Scenes

LONGEST_STREAK = 8.0  # of motion blur, in pixels


class Labels(NamedTuple):
    """N points, in order of scene."""

    scene: Tensor  # [N]
    asked: Tensor  # [N] the frame on which each is asked for
    xy: Tensor  # [T,N,2]
    visible: Tensor  # [T,N]


class Lesson(NamedTuple):
    frames: Tensor  # uint8 [B,T,H,W,3]
    followed: Labels  # to be tracked from frame 1 to the last
    matched: Labels  # to be found in the last frame at one jump


@torch.no_grad()
def make_lesson(dice: Dice, photos: Tensor, shapes: Tensor, config: TrackerTraining) -> Lesson:
    count, length = config.scenes, config.frames
    gap = dice.log_uniform(0.025, 0.4, count, 1)
    times = (gap * dice.uniform(0.8, 1.2, count, length)).cumsum(1)
    times[:, :1] -= (gap * dice.log_uniform(3, 40, count, 1)).clamp(max=3)
    scenes = Scenes(dice, photos, shapes, times, (config.size, config.size), config.cutouts)
    streak = scenes.motion.origin.diff(dim=2)[:, :, [1, *range(1, length - 1), length - 2]]
    streak = streak * dice.uniform(-0.5, 0.7, count, 1, 1, 1).clamp(min=0)
    frames = scenes.render(streak / (streak.norm(dim=-1, keepdim=True) / LONGEST_STREAK).clamp(min=1))
    asked_long_ago = dice.chance(0.75, count, 6 * config.followed)
    followed = _pick_points(dice, scenes, frames, (~asked_long_ago).long(), config.followed)
    matched = _pick_points(dice, scenes, frames, dice.index(length - 1, count, 6 * config.matched), config.matched)
    return Lesson(frames, followed, matched)


def _pick_points(dice: Dice, scenes: Scenes, frames: Tensor, asked: Tensor, count: int) -> Labels:
    """From random points on the frames `asked` [B,M], `count` such as people choose, and such as get hidden."""
    start = dice.uniform(0, frames.shape[2] - 1, *asked.shape, 2)
    xy, visible, layer = scenes.trace(start, asked)
    scene = torch.arange(len(frames), device=dice.device)[:, None]
    patches = sample_patches(frames.flatten(0, 1), (scene * frames.shape[1] + asked).flatten(), start.flatten(0, 1), 5)
    texture = patches[..., 1].flatten(1).std(1).view(asked.shape).clamp(max=15) + 1.5
    seen = visible[:, 1:]
    odds = texture * (1 + 1.5 * (layer > 0)) * torch.where(seen.all(1), 1.0, torch.where(seen.any(1), 1.5, 0.4))
    chosen = dice.choose(odds, count).flatten()
    scene = scene.repeat_interleave(count)
    return Labels(scene, asked[scene, chosen], xy[scene, :, chosen].transpose(0, 1), visible[scene, :, chosen].T)
