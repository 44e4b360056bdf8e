"""The compact flow-conditioned predictor: each flow carries a soft piece of frame 0, and the pieces are stacked.

A small network decides from frame 0 which pixels go with which point, and how far each point is to be trusted.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.devices import full_precision
from counterflow.layers.colours import denormalise
from counterflow.layers.conv import Residual, halving, unit_size
from counterflow.layers.flow import warp
from counterflow.layers.sampling import pixel_grid
from counterflow.layers.transformer import pick_tokens
from counterflow.methods.cwm.config import PredictorConfig

KINSHIP = 8  # channels that say which pixels belong together
REACH = 3.0  # cells, beyond which the claim of a point falls away


class LayeredPredictor(nn.Module):
    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        blocks = (Residual(width, dilation=1 + block % 2) for block in range(config.depth))
        self.features = nn.Sequential(halving(3, 16), nn.ReLU(), halving(16, width), *blocks)
        self.describe = nn.Linear(width, KINSHIP + 1)

    def forward(self, source: Tensor, patches: Tensor, flow: Tensor) -> Tensor:
        """Frame 1 as RGB, from normalised frame 0 [B,3,L,L] and the `flow` [B,n,2] of its `patches` [B,n]."""
        grid, count = self.config.grid, patches.shape[1]
        cells = self.describe(unit_size(self.features(source.permute(0, 2, 3, 1)))).float().flatten(1, 2)
        with full_precision(source.device):
            places = pixel_grid(grid, grid, device=source.device).flatten(0, 1)
            kin, trust = pick_tokens(cells, patches).split([KINSHIP, 1], -1)
            unlike = (kin[:, :, None] - cells[:, None, :, :KINSHIP]).square().mean(-1)
            remote = (places[patches][:, :, None] - places).square().sum(-1) / REACH**2
            claim = (trust - unlike - 3 * remote.log1p()).view(-1, 1, grid, grid)
            claim = F.interpolate(claim, source.shape[2:], mode="bilinear")
            pieces = torch.cat([source.repeat_interleave(count, 0), claim], 1)
            moved = warp(pieces, -flow.reshape(-1, 1, 1, 2)).unflatten(0, (-1, count))
            return denormalise((moved[:, :, :3] * moved[:, :, 3:].softmax(1)).sum(1))
