"""From matches on a grid to an answer for every pixel."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.sampling import is_inside, pixel_grid, rescale

MIN_SPACING = 4
MAX_GRID_POINTS = 40_000
VOTERS = 7  # side of the square of grid points that can outvote its middle
COLOUR_SCALE = 12.0  # grey levels of difference that cost a voter a factor e
MISFIT_SCALE = 2.0  # grey levels of mismatch that cost a neighbour a factor e of its weight


def grid_points(height: int, width: int, device: torch.device) -> Tensor:
    """The centres [h,w,2] of equal cells that tile the picture."""
    spacing = max(MIN_SPACING, math.sqrt(height * width / MAX_GRID_POINTS))
    rows, columns = math.ceil(height / spacing), math.ceil(width / spacing)
    return rescale(
        pixel_grid(rows, columns, device=device), torch.tensor([width / columns, height / rows], device=device)
    )


def spread_to_pixels(
    source: np.ndarray, target: np.ndarray, grid: Tensor, xy: Tensor, visible: Tensor, error: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Blend each pixel's four nearest grid answers, favouring sure ones and those that explain its colour.

    Plain interpolation would smear motion across the edges of things.
    """
    height, width = source.shape[:2]
    before, after = (torch.tensor(rgb, device=grid.device).permute(2, 0, 1)[None].float() for rgb in (source, target))
    answers = torch.cat([_outvote(xy - grid, error, before), visible[..., None], error[..., None]], -1)
    pixels, extent = pixel_grid(height, width, device=grid.device), grid.new_tensor([width, height])
    cells = grid.new_tensor(grid.shape[1::-1])
    place = rescale(pixels, cells / extent).clamp(min=0).minimum(cells - 1)

    total, weights = torch.zeros(height, width, 4, device=grid.device), torch.zeros_like(pixels[..., :1])
    for corner in pixel_grid(2, 2, device=grid.device).flatten(0, 1):
        cell = place.floor() + corner
        nearness = (1 - (place - cell).abs()).prod(-1)
        column, row = cell.minimum(cells - 1).long().unbind(-1)
        answer = answers[row, column]
        where = (pixels + answer[..., :2] + 0.5) / extent * 2 - 1
        warped = F.grid_sample(after, where[None], padding_mode="border", align_corners=False)
        misfit = F.avg_pool2d((warped - before).abs().mean(1), 3, 1, 1)[0]
        weight = (nearness * (-misfit.clamp(max=60) / MISFIT_SCALE).exp() / (answer[..., 3] + 0.1))[..., None]
        total += weight * answer
        weights += weight
    blend = total / weights
    moved = pixels + blend[..., :2]
    return moved, (blend[..., 2] > 0.5) & is_inside(moved, height, width), blend[..., 3]


def _outvote(uv: Tensor, error: Tensor, picture: Tensor) -> Tensor:
    """Replace grid flow [h,w,2] that is far from the weighted median of its sure neighbours of like colour."""
    maps = torch.cat([uv.permute(2, 0, 1), error[None], F.adaptive_avg_pool2d(picture[0], (uv.shape[0], uv.shape[1]))])
    around = F.pad(maps, [VOTERS // 2] * 4, mode="replicate").unfold(1, VOTERS, 1).unfold(2, VOTERS, 1).flatten(3)
    votes = (-(around[3:] - maps[3:, ..., None]).abs().mean(0) / COLOUR_SCALE).exp() / (around[2] + 0.3)
    values, order = around[:2].sort()
    tally = votes.expand_as(order).gather(3, order).cumsum(3)
    median = values.gather(3, (tally < tally[..., -1:] / 2).sum(3, keepdim=True))[..., 0].permute(1, 2, 0)
    return torch.where((uv - median).norm(dim=-1, keepdim=True) > 0.5, median, uv)
