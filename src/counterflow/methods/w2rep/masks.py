"""Which patches are visible and which are predicted. One choice serves every frame of a clip."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.synth.dice import Dice
from counterflow.utils.errors import InputError

BLOCK_AREA, BLOCK_ASPECT, VISIBLE_AREA = (0.15, 0.2), (0.75, 1.5), (0.85, 1.0)
MIN_VISIBLE = 0.055  # of all patches: 11 of the paper's 196
DRAWS = 16  # for each clip, of which the first that leaves enough is taken


class Masks(NamedTuple):
    """Numbers of patches, counted row by row."""

    visible: Tensor  # [B,M]
    queries: Tensor  # [B,Q], with repeats where blocks overlap


def draw_masks(rng: Dice, clips: int, grid: int, blocks: int) -> Masks:
    area, aspect = math.floor(rng.uniform(*BLOCK_AREA) * grid**2), rng.uniform(*BLOCK_ASPECT).item()
    height, width = (min(grid - 1, round(math.sqrt(area * ratio))) for ratio in (aspect, 1 / aspect))
    side = min(grid - 1, round(grid * math.sqrt(rng.uniform(*VISIBLE_AREA))))
    queries = _blocks(rng, grid, height, width, clips, DRAWS, blocks).flatten(2)
    shown = torch.zeros(clips, DRAWS, grid**2, dtype=torch.bool, device=rng.device)
    shown.scatter_(2, _blocks(rng, grid, side, side, clips, DRAWS), True).scatter_(2, queries, False)
    choice = (shown.sum(2) > MIN_VISIBLE * grid**2).byte().argmax(1)[:, None, None]
    shown, queries = (part.take_along_dim(choice, 1)[:, 0] for part in (shown, queries))
    if not (fewest := int(shown.sum(1).min())):
        raise InputError(f"{blocks} mask blocks leave no patch to see: use fewer")
    return Masks((~shown).byte().argsort(stable=True)[:, :fewest], queries)


def _blocks(rng: Dice, grid: int, height: int, width: int, *shape: int) -> Tensor:
    corner = rng.index(grid - height + 1, *shape, 1) * grid + rng.index(grid - width + 1, *shape, 1)
    return corner + torch.arange(grid**2, device=rng.device).view(grid, grid)[:height, :width].flatten()
