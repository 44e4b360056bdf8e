"""SEA-RAFT as a motion model. A pair costs two dense flows, however many points are asked."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.devices import mixed_precision, vector
from counterflow.layers.flow import warp
from counterflow.layers.sampling import is_inside, pixel_grid, rescale, sample_patches
from counterflow.methods.sea_raft.config import OFFICIAL_FILE, OFFICIAL_NAME, SMALLEST_SIDE, SeaRaftConfig
from counterflow.methods.sea_raft.network import Encoded, SeaRaft
from counterflow.tracking.model import Found
from counterflow.tracking.pairwise import PairwiseModel
from counterflow.utils.downloads import fill, official_file, read_torch_weights

SIDE_MULTIPLE = 16
MAX_AREA = 1280 * 720  # the correlation volume grows with its square: here it is 1.1 GB
MAX_CYCLE_ERROR = 6.0  # forward-backward error of a visible point, in working pixels


class EncodedFrame(NamedTuple):
    encoded: Encoded
    scale: Tensor  # from the user's (x, y) to working pixels
    size: tuple[int, int]


class SeaRaftModel(PairwiseModel[EncodedFrame]):
    def __init__(self, network: SeaRaft, device: torch.device) -> None:
        self.network, self.device = network.to(device).eval().requires_grad_(False), device

    def encode(self, rgb: np.ndarray) -> EncodedFrame:
        height, width = rgb.shape[:2]
        zoom = min(1, math.sqrt(MAX_AREA / (height * width)))
        size = [max(SMALLEST_SIDE, int(side * zoom) // SIDE_MULTIPLE * SIDE_MULTIPLE) for side in (height, width)]
        image = torch.tensor(rgb, device=self.device).permute(2, 0, 1)[None].float()
        image = F.interpolate(image, size, mode="bilinear", antialias=zoom < 1).permute(0, 2, 3, 1)
        scale = vector(size[1] / width, size[0] / height, device=self.device)
        with mixed_precision(self.device):
            return EncodedFrame(self.network.encode(image), scale, (height, width))

    def match(self, source: EncodedFrame, target: EncodedFrame, xy: Tensor, guess: Tensor | None = None) -> Found:
        with mixed_precision(self.device):
            (forward,) = self.network(source.encoded, target.encoded)
            (back,) = self.network(target.encoded, source.encoded)
        error = (forward.info[..., :2].softmax(-1) * forward.log_scales().exp()).sum(-1, keepdim=True)
        maps = torch.cat([forward.flow, forward_backward_error(forward.flow, back.flow)[..., None], error], -1)
        frame = torch.zeros_like(xy[:, 0], dtype=torch.long)
        flow, miss, error = sample_patches(maps, frame, rescale(xy, source.scale), 1)[:, 0, 0].split([2, 1, 1], -1)
        moved = xy + flow / source.scale
        visible = (miss[:, 0] <= MAX_CYCLE_ERROR) & is_inside(moved, *target.size)
        return Found(moved, visible, error[:, 0] / source.scale.mean())

    def flow(self, source: np.ndarray, target: np.ndarray) -> Found:
        pixels = pixel_grid(*source.shape[:2], device=self.device)
        found = self.match(self.encode(source), self.encode(target), pixels.flatten(0, 1))
        return Found(*(part.unflatten(0, pixels.shape[:2]) for part in found))


def forward_backward_error(forward: Tensor, back: Tensor) -> Tensor:
    """How far [B,H,W] each pixel ends from its start, going by one flow [B,H,W,2] and returning by the other."""
    returned = warp(back.permute(0, 3, 1, 2), forward, "zeros").permute(0, 2, 3, 1)
    return (forward + returned).norm(dim=-1)


def load_official(name: str, options: str) -> SeaRaft | None:
    """The authors' student, if `name` is its name or the path of a torch file."""
    path = official_file(OFFICIAL_FILE) if name == OFFICIAL_NAME else Path(name)
    if path.suffix.lower() not in (".pt", ".pth") or not path.is_file():
        return None
    fill(network := SeaRaft(SeaRaftConfig()), read_torch_weights(path), path)
    return network
