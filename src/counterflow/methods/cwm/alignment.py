"""The compact predictor's step within a cell: Lucas-Kanade on the revealed pixels."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.flow import resize_maps, smooth, warp

OUTLIER = 0.3  # residual, in units of the pair's contrast, at which a pixel counts half


class Pixels(NamedTuple):
    """Both frames [B,3,2h,2w] at two pixels to a cell, and the share [B,1,2h,2w] of each that frame 1 reveals."""

    source: Tensor
    target: Tensor
    shown: Tensor

    @classmethod
    def shrunk(cls, frames: Tensor, shown: Tensor, factor: int) -> "Pixels":
        source, target, share = (F.avg_pool2d(part, factor) for part in (*frames.unbind(1), shown.float()))
        return cls(source, target / share.clamp(min=1e-3), share)


def align(pixels: Pixels, flow: Tensor, damping: Tensor) -> Tensor:
    """The step [B,h,w,2] by which `flow` explains the pixels better. `damping` [B,h,w,1] holds it back."""
    warped = warp(pixels.source, 2 * resize_maps(flow.detach(), *pixels.source.shape[2:]))
    dy, dx = torch.gradient(warped, dim=(2, 3))
    residual = pixels.target - warped
    weight = pixels.shown / (1 + residual.square().mean(1, keepdim=True) / OUTLIER**2)
    pairs = [(dx, dx), (dx, dy), (dy, dy), (dx, residual), (dy, residual)]
    moments = F.avg_pool2d(torch.stack([(a * b).mean(1) for a, b in pairs], 1) * weight, 2)
    xx, xy, yy, along_x, along_y = smooth(moments.permute(0, 2, 3, 1)).split(1, -1)
    xx, yy = xx + damping, yy + damping
    return torch.cat([yy * along_x - xy * along_y, xx * along_y - xy * along_x], -1) / (2 * (xx * yy - xy * xy))
