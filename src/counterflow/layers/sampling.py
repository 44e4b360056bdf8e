"""Reading maps round points. Coordinates are (x, y), with the top-left cell's centre at (0, 0)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def sample_patches(maps: Tensor, frame: Tensor, xy: Tensor, size: int) -> Tensor:
    """Bilinear patches [N,size,size,C] centred on `xy` [N,2] in `maps[frame]`, from maps [F,H,W,C].

    The border repeats outwards. All cells of a patch share one fractional offset, so blending slices
    of one integer block does the job of `grid_sample`, faster, and reads uint8 maps as they are.
    """
    _, height, width, channels = maps.shape
    corner = xy - (size - 1) / 2
    whole = corner.floor()
    x, y = (whole.long()[:, :, None] + torch.arange(size + 1, device=xy.device)).unbind(1)
    rows = (y.clamp(0, height - 1) + frame[:, None] * height) * width
    cells = rows[:, :, None] + x.clamp(0, width - 1)[:, None, :]
    block = maps.reshape(-1, channels).index_select(0, cells.flatten()).view(*cells.shape, channels)
    return _Blend.apply(block.float(), *(corner - whole)[:, :, None, None, None].unbind(1))


def _blend(block: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
    rows = torch.lerp(block[:, :-1], block[:, 1:], dy)
    return torch.lerp(rows[:, :, :-1], rows[:, :, 1:], dx)


class _Blend(torch.autograd.Function):
    """A blend's adjoint is the opposite blend. Autograd would fill a new block for every slice instead."""

    @staticmethod
    def forward(ctx: Any, block: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
        ctx.save_for_backward(dx, dy)
        return _blend(block, dx, dy)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        dx, dy = ctx.saved_tensors
        return _blend(F.pad(grad, (0, 0, 1, 1, 1, 1)), 1 - dx, 1 - dy), None, None


def pixel_grid(height: int, width: int, *, device: torch.device | None = None) -> Tensor:
    """Every pixel's (x, y), as [H,W,2]."""
    x, y = (torch.arange(side, dtype=torch.float32, device=device) for side in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


def window_offsets(size: int, *, device: torch.device | None = None) -> Tensor:
    """The (x, y) of a square window's cells from its centre, row by row, as [size*size,2]."""
    return pixel_grid(size, size, device=device).flatten(0, 1) - (size - 1) / 2


def rescale(xy: Tensor, scale: Tensor | float) -> Tensor:
    """The same places in a picture that was resized by `scale`."""
    return (xy + 0.5) * scale - 0.5


def is_inside(xy: Tensor, height: int, width: int) -> Tensor:
    x, y = xy.unbind(-1)
    return (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)
