"""The compact flow-conditioned predictor: each flow carries a soft piece of frame 0, and the pieces are stacked.

A small network decides from frame 0 which pixels go with which point, and a confidence for each point.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.devices import full_precision
from counterflow.layers.colours import denormalise
from counterflow.layers.conv import Residual, downsample_conv, rms_norm
from counterflow.layers.flow import warp
from counterflow.layers.sampling import pixel_grid
from counterflow.layers.transformer import gather_tokens
from counterflow.methods.cwm.config import PredictorConfig

AFFINITY_CHANNELS = 8  # channels that say which pixels belong together
REACH = 3.0  # cells, beyond which a point's influence decays


class LayeredPredictor(nn.Module):
    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        blocks = (Residual(width, dilation=1 + block % 2) for block in range(config.depth))
        self.features = nn.Sequential(downsample_conv(3, 16), nn.ReLU(), downsample_conv(16, width), *blocks)
        self.describe = nn.Linear(width, AFFINITY_CHANNELS + 1)

    def forward(self, source: Tensor, patches: Tensor, flow: Tensor) -> Tensor:
        """Frame 1 as RGB, from normalised frame 0 [B,3,L,L] and the `flow` [B,n,2] of its `patches` [B,n]."""
        grid, count = self.config.grid, patches.shape[1]
        cells = self.describe(rms_norm(self.features(source.permute(0, 2, 3, 1)))).float().flatten(1, 2)
        with full_precision(source.device):
            positions = pixel_grid(grid, grid, device=source.device).flatten(0, 1)
            affinity, confidence = gather_tokens(cells, patches).split([AFFINITY_CHANNELS, 1], -1)
            distance_in_features = (affinity[:, :, None] - cells[:, None, :, :AFFINITY_CHANNELS]).square().mean(-1)
            distance = (positions[patches][:, :, None] - positions).square().sum(-1) / REACH**2
            logits = (confidence - distance_in_features - 3 * distance.log1p()).view(-1, 1, grid, grid)
            logits = F.interpolate(logits, source.shape[2:], mode="bilinear")
            pieces = torch.cat([source.repeat_interleave(count, 0), logits], 1)
            moved = warp(pieces, -flow.reshape(-1, 1, 1, 2)).unflatten(0, (-1, count))
            return denormalise((moved[:, :, :3] * moved[:, :, 3:].softmax(1)).sum(1))
