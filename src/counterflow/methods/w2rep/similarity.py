"""Which patches of one picture are like a patch of another."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.drawing.overlays import glow
from counterflow.drawing.sheets import Panel, Ring
from counterflow.media.video import Video, resized
from counterflow.media.windows import pick_frames
from counterflow.methods.w2rep.network import W2RepNetwork
from counterflow.tracks.points import check_inside

DETAIL = 2  # maps are made at this many times the size trained on


def patch_similarity(network: W2RepNetwork, source: Tensor, target: Tensor) -> Tensor:
    """Cosines [B,P,P] between the patches of uint8 pictures [B,S,S,3], each less its picture's mean."""
    features = network.frame_features(torch.stack([source, target], 1))
    first, second = F.normalize(features - features.mean(2, keepdim=True), dim=-1).unbind(1)
    return first @ second.mT


@torch.no_grad()
def similarity_panels(network: W2RepNetwork, video: Video, xy: tuple[float, ...], count: int) -> list[Panel]:
    """The patch at `xy` of the first frame, and its likeness to all patches of `count` frames along the video."""
    check_inside(np.array([xy]), video.width, video.height)
    numbers = np.linspace(0, video.count_frames() - 1, count + 1).round().astype(int).tolist()
    pictures, side = pick_frames(video, numbers, video.size_within(448)), DETAIL * network.config.side
    small = torch.tensor(np.stack([resized(rgb, (side, side)) for rgb in pictures]), device=network.device)
    grid, share = side // network.config.patch, (np.array(xy) + 0.5) / (video.width, video.height)
    column, row = (share * grid).astype(int).clip(0, grid - 1)
    maps = patch_similarity(network, small[:1].expand_as(small[1:]), small[1:])[:, row * grid + column].cpu().numpy()
    extent = np.array(pictures.shape[2:0:-1])
    panels = [Panel("Frame 0", pictures[0], [Ring((share * extent - 0.5).tolist())])]
    for number, rgb, values in zip(numbers[1:], pictures[1:], maps, strict=True):
        low, high = np.percentile(values, [50, 99])
        peak = (np.array(divmod(values.argmax(), grid))[::-1] + 0.5) / grid * extent - 0.5
        heat = ((values - low) / (high - low + 1e-9)).reshape(grid, grid)
        panels.append(Panel(f"Frame {number}", glow(rgb, heat), [Ring(peak.tolist())]))
    return panels
