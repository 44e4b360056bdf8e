"""From matches on a grid to flow for every pixel."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.devices import vector
from counterflow.layers.flow import neighbours, resize_maps, warp
from counterflow.layers.sampling import is_inside, pixel_grid, rescale

MIN_SPACING = 4
REFINED_SHARE = 0.15
MEDIAN_WINDOW = 7  # in grid points
COLOUR_SCALE = 12.0  # grey levels of difference that cost a neighbour a factor e
PHOTOMETRIC_SCALE = 2.0  # grey levels of mismatch that cost a neighbour a factor e of its weight
MAX_PHOTOMETRIC_ERROR = 15.0  # past this the pixel is probably covered, and its colour says no more
LOST_ERROR = 1.0  # a grid point with more error than this is first filtered over twice the distance


def plan_grids(height: int, width: int, most: int, device: torch.device) -> tuple[Tensor, Tensor, int]:
    """A coarse grid, a fine one of at most about `most` points, and how many of the fine one's are matched."""
    spacing = max(MIN_SPACING, math.sqrt(height * width / most))
    coarse, fine = (_grid(height, width, each, device) for each in (2 * spacing, spacing))
    return coarse, fine, math.ceil(REFINED_SHARE * len(fine) * fine.shape[1])


def match_grid(match: Callable[[Tensor], Sequence[Tensor]], coarse: Tensor, fine: Tensor, refined: int) -> Tensor:
    """Flow, visibility and error [h,w,4] on the `fine` grid: matched where motion is roughest, or else interpolated."""

    def answers(xy: Tensor) -> Tensor:
        found, visible, error = match(xy)
        return torch.column_stack([found - xy, visible, error])

    known = answers(coarse.flatten(0, 1)).unflatten(0, coarse.shape[:2])[None]
    roughness = (known[..., :2] - neighbours(known[..., :2], 3, "replicate").mean(-1)).norm(dim=-1, keepdim=True)
    finer = resize_maps(torch.cat([known, roughness], -1), len(fine), fine.shape[1]).flatten(0, 2)
    roughest = finer[:, 4].topk(refined).indices.sort().values
    return finer[:, :4].index_copy(0, roughest, answers(fine.flatten(0, 1)[roughest])).unflatten(0, fine.shape[:2])


def upsample_matches(source: np.ndarray, target: np.ndarray, on_grid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Blend each pixel's nine nearest grid answers, favouring confident ones that share and explain its colour.

    Plain interpolation would smear motion across the edges of objects.
    """
    (height, width), device = source.shape[:2], on_grid.device
    uv, visible, error = on_grid[..., :2], on_grid[..., 2], on_grid[..., 3]
    before, after = (torch.tensor(rgb).permute(2, 0, 1)[None].float() for rgb in (source, target))
    colours = F.adaptive_avg_pool2d(before[0], (len(uv), uv.shape[1])).to(device)  # MPS pools only by whole factors
    before, after = before.to(device), after.to(device)
    uv = torch.where(error[..., None] > LOST_ERROR, _weighted_median_filter(uv, error, colours, 2), uv)
    answers = torch.cat(
        [_weighted_median_filter(uv, error, colours, 1).permute(2, 0, 1), visible[None], error[None], colours]
    )

    total, weights = before.new_zeros(4, height, width), before.new_zeros(height, width)
    down, across = _nearest_cells(height, len(uv), device), _nearest_cells(width, uv.shape[1], device)
    for (rows, near_y), (columns, near_x) in product(down, across):
        answer = answers.index_select(1, rows).index_select(2, columns)
        photometric_error = F.avg_pool2d(
            (warp(after, answer[None, :2].permute(0, 2, 3, 1)) - before).abs().mean(1), 3, 1, 1
        )[0]
        colour_distance = (answer[4:] - before[0]).abs().mean(0)
        cost = photometric_error.clamp(max=MAX_PHOTOMETRIC_ERROR) / PHOTOMETRIC_SCALE + colour_distance / COLOUR_SCALE
        weight = near_y[:, None] * near_x * (-cost).exp() / (answer[3] + 0.1)
        total.addcmul_(weight, answer[:4])
        weights += weight
    blend = (total / weights).permute(1, 2, 0)
    moved = pixel_grid(height, width, device=device) + blend[..., :2]
    return moved, (blend[..., 2] > 0.5) & is_inside(moved, height, width), blend[..., 3]


def _grid(height: int, width: int, spacing: float, device: torch.device) -> Tensor:
    """The centres [h,w,2] of equal cells that tile the picture."""
    rows, columns = math.ceil(height / spacing), math.ceil(width / spacing)
    return rescale(pixel_grid(rows, columns, device=device), vector(width / columns, height / rows, device=device))


def _nearest_cells(pixels: int, cells: int, device: torch.device) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, each pixel's three nearest cells and how near they are."""
    place = rescale(torch.arange(pixels, device=device), cells / pixels)
    three = (place.round() + step for step in (-1, 0, 1))
    return [(cell.clamp(0, cells - 1).long(), 1 - (place - cell).abs() / 1.5 + 1e-3) for cell in three]


def _weighted_median_filter(uv: Tensor, error: Tensor, colours: Tensor, stride: int) -> Tensor:
    """Replace grid flow [h,w,2] that is far from the weighted median of its confident neighbours of like colour."""
    maps, reach = torch.cat([uv.permute(2, 0, 1), (error[None] + 0.3) ** -2, colours]), stride * (MEDIAN_WINDOW // 2)
    around = F.pad(maps, [reach] * 4).unfold(1, 2 * reach + 1, 1).unfold(2, 2 * reach + 1, 1)
    around = around[..., ::stride, ::stride].flatten(3)
    weights = (-(around[3:] - maps[3:, ..., None]).abs().mean(0) / COLOUR_SCALE).exp() * around[2]
    values, order = around[:2].sort()
    cumulative = weights.expand_as(order).gather(3, order).cumsum(3)
    median = values.gather(3, (cumulative < cumulative[..., -1:] / 2).sum(3, keepdim=True))[..., 0].permute(1, 2, 0)
    return torch.where((uv - median).norm(dim=-1, keepdim=True) > 0.5, median, uv)
