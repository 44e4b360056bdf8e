"""SEA-RAFT's network, with the names of the official checkpoint. Maps are [B,C,h,w], a cell to 8x8 pixels."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.layers.flow import correlation_volume, lookup_correlation, upsample_convex
from counterflow.layers.sampling import pixel_grid
from counterflow.layers.transformer import layer_norm
from counterflow.methods.sea_raft.config import SeaRaftConfig
from counterflow.methods.sea_raft.trunk import Trunk, conv

CELL = 8
LEVELS = 4
WINDOW = 9
WIDEST_LOG_SCALE = 10


class Encoded(NamedTuple):
    image: Tensor  # in [-1, 1], padded to whole cells
    features: Tensor
    size: tuple[int, int]  # before padding


class Estimate(NamedTuple):
    flow: Tensor  # [B,H,W,2]
    info: Tensor  # [B,H,W,4] a mixture of two Laplace distributions: their logits, and their log scales

    def log_scales(self) -> Tensor:
        """The second is fixed at one pixel."""
        return F.pad(self.info[..., 2:3].clamp(0, WIDEST_LOG_SCALE), (0, 1))

    def nll(self, label: Tensor) -> Tensor:
        """The negative log likelihood of `label` on each axis."""
        log_weights, log_scales = self.info[..., None, :2].log_softmax(-1), self.log_scales()[..., None, :]
        error = (self.flow - label).abs()[..., None]
        return -(log_weights - math.log(2) - log_scales - error * (-log_scales).exp()).logsumexp(-1)


class MotionEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convc1, self.convc2 = conv(LEVELS * WINDOW**2, 2 * width, 1), conv(2 * width, 2 * width - width // 2, 3)
        self.convf1, self.convf2 = conv(2, width, 7), conv(width, width // 2, 3)
        self.conv = conv(2 * width, width - 2, 3)

    def forward(self, match: Tensor, flow: Tensor) -> Tensor:
        both = [self.convc2(self.convc1(match).relu()), self.convf2(self.convf1(flow).relu())]
        return torch.cat([self.conv(torch.cat(both, 1).relu()).relu(), flow], 1)


class ConvNextBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dwconv, self.norm = conv(3 * width, 3 * width, 7, groups=3 * width), layer_norm(3 * width)
        self.pwconv1, self.pwconv2 = nn.Linear(3 * width, 4 * width), nn.Linear(4 * width, 3 * width)
        self.gamma = nn.Parameter(torch.full((3 * width,), 0.1))
        self.final = conv(3 * width, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        change = self.pwconv2(F.gelu(self.pwconv1(self.norm(self.dwconv(maps).permute(0, 2, 3, 1)))))
        return self.final(maps + (self.gamma * change).permute(0, 3, 1, 2))


class UpdateBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = MotionEncoder(width)
        self.refine = nn.ModuleList(ConvNextBlock(width) for _ in range(2))

    def forward(self, state: Tensor, context: Tensor, match: Tensor, flow: Tensor) -> Tensor:
        motion = self.encoder(match, flow)
        for block in self.refine:
            state = block(torch.cat([state, context, motion], 1))
        return state


class SeaRaft(nn.Module):
    def __init__(self, config: SeaRaftConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.cnet, self.fnet = Trunk(6, config), Trunk(3, config)
        self.init_conv = conv(2 * width, 2 * width, 3)
        self.flow_head = nn.Sequential(conv(width, 2 * width, 3), nn.ReLU(), conv(2 * width, 6, 3))
        self.upsample_weight = nn.Sequential(conv(width, 2 * width, 3), nn.ReLU(), conv(2 * width, 9 * CELL**2, 1))
        self.update_block = UpdateBlock(width)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def encode(self, rgb: Tensor) -> Encoded:
        """From [B,H,W,3] in 0 to 255. One frame's features serve every pair and both directions."""
        height, width = rgb.shape[1:3]
        padding = [part for extra in (-width % CELL, -height % CELL) for part in (extra // 2, extra - extra // 2)]
        image = F.pad(rgb.permute(0, 3, 1, 2) / 127.5 - 1, padding, mode="replicate")
        return Encoded(image, self.fnet(image), (height, width))

    def forward(self, source: Encoded, target: Encoded, every_step: bool = False) -> list[Estimate]:
        """The last estimate, or all of them."""
        state, context = self.init_conv(self.cnet(torch.cat([source.image, target.image], 1))).chunk(2, 1)
        scaled = source.features.permute(0, 2, 3, 1) / source.features.shape[1] ** 0.5
        volumes = [
            correlation_volume(scaled, F.avg_pool2d(target.features, 1 << n).permute(0, 2, 3, 1)) for n in range(LEVELS)
        ]
        cells = pixel_grid(*state.shape[2:], device=state.device)
        flow, info = self.flow_head(state).float().split([2, 4], 1)
        estimates = []
        for _ in range(self.config.updates):
            if every_step:
                estimates.append(self._upsample(state, flow, info, source.size))
            flow = flow.detach()
            positions = cells + flow.permute(0, 2, 3, 1)
            match = torch.cat(
                [lookup_correlation(volume, positions / (1 << n), WINDOW) for n, volume in enumerate(volumes)], -1
            )
            state = self.update_block(state, context, match.permute(0, 3, 1, 2), flow)
            step, info = self.flow_head(state).float().split([2, 4], 1)
            flow = flow + step
        return [*estimates, self._upsample(state, flow, info, source.size)]

    def _upsample(self, state: Tensor, flow: Tensor, info: Tensor, size: tuple[int, int]) -> Estimate:
        coarse, logits = torch.cat([CELL * flow, info], 1), 0.25 * self.upsample_weight(state)
        fine = upsample_convex(coarse.permute(0, 2, 3, 1), logits.permute(0, 2, 3, 1), CELL, "constant")
        top, left = (fine.shape[1] - size[0]) // 2, (fine.shape[2] - size[1]) // 2
        return Estimate(*fine[:, top : top + size[0], left : left + size[1]].split([2, 4], -1))
