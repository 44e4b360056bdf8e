"""Parts of dense flow networks. Maps are [B,h,w,C], and flow is (x, y) in their own cells."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from counterflow.devices import full_precision, vector
from counterflow.layers.sampling import pixel_grid


def warp(image: Tensor, flow: Tensor, padding: str = "border") -> Tensor:
    """What `image` [B,C,H,W] shows at each pixel plus its `flow` [B,H,W,2]."""
    height, width = image.shape[2:]
    positions = pixel_grid(height, width, device=image.device) + flow
    where = (positions + 0.5) * vector(2 / width, 2 / height, device=image.device) - 1
    return F.grid_sample(image.float(), where, padding_mode=padding, align_corners=False)


def neighbours(maps: Tensor, side: int, padding: str) -> Tensor:
    """The square round each cell, row by row, as [B,h,w,C,side*side]."""
    padded = F.pad(maps.permute(0, 3, 1, 2), [side // 2] * 4, mode=padding).permute(0, 2, 3, 1)
    return padded.unfold(1, side, 1).unfold(2, side, 1).flatten(4)


def smooth(maps: Tensor) -> Tensor:
    """Two passes of a 3x3 box, which weigh 5x5 cells by nearness. Cells past the border count as zeros."""
    return F.avg_pool2d(F.avg_pool2d(maps.permute(0, 3, 1, 2), 3, 1, 1), 3, 1, 1).permute(0, 2, 3, 1)


def upsample_convex(maps: Tensor, logits: Tensor, factor: int, padding: str) -> Tensor:
    """Make each finer cell a mix of 3x3 coarse ones (Teed and Deng, 2020). `logits` has 9 * factor**2 channels."""
    with full_precision(maps.device):
        mixed = neighbours(maps.float(), 3, padding) @ logits.float().unflatten(-1, (9, -1)).softmax(-2)
    return rearrange(mixed, "b h w c (i j) -> b (h i) (w j) c", i=factor)


def resize_maps(maps: Tensor, height: int, width: int) -> Tensor:
    return F.interpolate(maps.permute(0, 3, 1, 2), (height, width), mode="bilinear").permute(0, 2, 3, 1)


def lookup_correlation(volume: Tensor, positions: Tensor, side: int) -> Tensor:
    """From each cell's own map in `volume` [B*h*w,1,H,W], a window round its place [B,h,w,2]; zeros outside.

    The result is [B,h,w,side*side], with x as the slower index.
    """
    steps = torch.arange(side, device=positions.device) - side // 2
    window = positions.reshape(-1, 1, 1, 2) + torch.stack(torch.meshgrid(steps, steps, indexing="ij"), -1)
    where = (window + 0.5) * vector(2 / volume.shape[3], 2 / volume.shape[2], device=positions.device) - 1
    return F.grid_sample(volume, where, align_corners=False).view(*positions.shape[:3], -1)


def correlation_volume(source: Tensor, target: Tensor) -> Tensor:
    """The dot product of every cell of one map with every cell of another, as `lookup_correlation` takes it."""
    return (source.flatten(1, 2) @ target.flatten(1, 2).mT).view(-1, 1, *target.shape[1:3]).float()
