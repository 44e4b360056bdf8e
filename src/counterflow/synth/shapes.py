"""Silhouettes for cut-outs, as fields over [-1, 1]^2 that are positive inside."""

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.sampling import pixel_grid
from counterflow.synth.dice import Dice

RESOLUTION = 96


def random_shapes(rng: Dice, count: int) -> Tensor:
    """Blobs, boxes, bodies with limbs and tangles of twigs: [count,1,R,R], roughly signed distances."""
    xy = (pixel_grid(RESOLUTION, RESOLUTION, device=rng.device) + 0.5) / RESOLUTION * 2 - 1
    radius = xy.norm(dim=-1)

    def noise(cells: int) -> Tensor:
        return F.interpolate(rng.normal(count, 1, cells, cells), RESOLUTION, mode="bicubic")[:, 0]

    def sticks(number: int, spread: float, thinnest: float, thickest: float) -> Tensor:
        start = rng.uniform(-spread, spread, count, number, 1, 1, 2)
        along = rng.uniform(-0.85, 0.85, count, number, 1, 1, 2) - start
        share = (((xy - start) * along).sum(-1) / along.square().sum(-1)).clamp(0, 1)
        distance = (xy - start - share[..., None] * along).norm(dim=-1)
        return (rng.log_uniform(thinnest, thickest, count, number, 1, 1) - distance).amax(1)

    blob = 0.6 - radius + 0.15 * noise(4) + rng.uniform(0, 0.07, count, 1, 1) * noise(12)
    box = (rng.log_uniform(0.12, 0.9, count, 1, 1, 2) - xy.abs()).amin(-1)
    body = torch.maximum(blob - 0.3, sticks(5, 0.25, 0.05, 0.2)) + 0.02 * noise(10)
    limb = sticks(1, 0.85, 0.06, 0.3) + 0.03 * noise(6)
    twigs = sticks(6, 0.85, 0.015, 0.06)
    kinds = torch.stack([blob, blob, box, body, body, body, limb, twigs], 1)
    field = kinds[torch.arange(count, device=rng.device), rng.index(kinds.shape[1], count)]
    return torch.minimum(field, 0.95 - xy.abs().amax(-1))[:, None]
