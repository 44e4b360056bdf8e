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
SEED = 7
CUTOUTS = 6
TIME_PER_FRAME = 0.03


def procedural_textures(rng: Dice, count: int, side: int) -> Tensor:
    """Marbled pictures with detail at every scale, as uint8 [count,3,side,side]."""

    def clouds(roughness: float) -> Tensor:
        total = rng.normal(count, 1, 6, 6)
        while (cells := min(2 * total.shape[-1], side)) > total.shape[-1]:
            detail = rng.normal(count, 1, cells, cells) * (6 / cells) ** roughness
            total = F.interpolate(total, cells, mode="bicubic") + detail
        return total / total.std()

    base, vein = rng.uniform(-1.5, 1.5, 2, count, 3, 1, 1)
    marble = torch.lerp(base, (base + vein) / 2 + 1, (3 * (5 * clouds(1.2)).sin()).sigmoid())
    return ((marble + 0.35 * clouds(0.3)).sigmoid() * 255).to(torch.uint8)


def example_frames(count: int, width: int, height: int) -> Iterator[Frame]:
    rng = Dice(0)
    textures, shapes = procedural_textures(rng, 12, 768), random_shapes(rng, 16)
    for number in range(count):
        # The same seed makes the same scene, so a long clip can be rendered a frame at a time.
        time = torch.tensor([[TIME_PER_FRAME * number]])
        scene = Scenes(Dice(SEED), textures, shapes, time, (height, width), CUTOUTS)
        yield Frame(scene.render_clean()[0, 0].numpy(), number / FPS)
