"""A clip to try things on, painted from random numbers so that it needs no download."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.media.video import Frame
from counterflow.synth.dice import Dice
from counterflow.synth.scenes import Scenes
from counterflow.synth.shapes import random_shapes

FPS = 25
SEED = 1
TIME_PER_FRAME = 0.03
FRAMES_AT_ONCE = 3


def paint_textures(dice: Dice, count: int, side: int) -> Tensor:
    """Marbled pictures with detail at every scale, as uint8 [count,3,side,side]."""

    def clouds(channels: int, roughness: float) -> Tensor:
        octaves = [4 * 2**octave for octave in range((side // 8).bit_length())]
        layers = [
            F.interpolate(dice.normal(count, channels, n, n), side, mode="bicubic") / n**roughness for n in octaves
        ]
        total = torch.stack(layers).sum(0)
        return total / total.std()

    base = dice.uniform(-1, 1, count, 3, 1, 1)
    veins = (4 * clouds(1, 0.9).sin()).tanh() * dice.uniform(0.2, 0.7, count, 3, 1, 1)
    return ((base + veins + 0.2 * clouds(3, 0.7) + 0.4 * clouds(1, 0.25)).sigmoid() * 255).to(torch.uint8)


def example_frames(count: int, width: int, height: int) -> Iterator[Frame]:
    dice = Dice(SEED)
    textures, shapes = paint_textures(dice, 8, 1024), random_shapes(dice, 16)
    for first in range(0, count, FRAMES_AT_ONCE):
        numbers = torch.arange(first, first + FRAMES_AT_ONCE)
        # The same seed makes the same scene, so a long clip can be filmed a few frames at a time.
        scene = Scenes(Dice(SEED), textures, shapes, TIME_PER_FRAME * numbers[None], (height, width))
        for number, rgb in zip(range(first, count), scene.render()[0].numpy(), strict=False):
            yield Frame(rgb, number / FPS)
