"""Where the network sees motion: Grad-CAM (Selvaraju et al., 2017) for its best moving label."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.media.video import Frame, Video, resized
from counterflow.media.windows import filled, frames_in, in_groups
from counterflow.methods.mosi.network import MosiNetwork

STAGE = 3
STRIDE_SECONDS = 0.1  # real motion is mostly slower than the training speeds
ZOOM = 1.75  # the picture's short side, in windows of the size trained on
SHOWN_SIDE = 960  # at most


class Window(NamedTuple):
    frames: list[Frame]
    clip: np.ndarray  # uint8 [T,h,w,3], as the network saw it
    heat: np.ndarray  # [len(frames),h',w'], from 0 to 1


def grad_cam(network: MosiNetwork, clips: Tensor, stage: int = STAGE) -> Tensor:
    """Maps [B,t,h,w] at the resolution of `stage`, each scaled to a peak of 1."""
    with torch.no_grad():
        maps = network.maps(clips, stage)[-1].float()
    with torch.enable_grad():
        logits = network.head(network.pool_from(maps.requires_grad_(), stage))
        (gradient,) = torch.autograd.grad((logits[:, :-1].amax(1) - logits[:, -1]).sum(), maps)
    heat = (gradient.mean((2, 3, 4), keepdim=True) * maps.detach()).sum(1).relu()
    return heat / heat.amax((1, 2, 3), keepdim=True).clamp(min=1e-12)


def saliency_windows(
    network: MosiNetwork, video: Video, stage: int = STAGE, stride: int | None = None
) -> Iterator[Window]:
    """The video, a window at a time. The network sees every `stride`-th frame."""
    length, stride = network.config.frames, stride or frames_in(video, STRIDE_SECONDS)
    scale = ZOOM * network.config.side / min(video.width, video.height)
    size = 16 * round(scale * video.width / 16), 16 * round(scale * video.height / 16)
    for frames in in_groups(video.frames(size=video.size_within(SHOWN_SIDE)), length * stride):
        clip = filled([resized(frame.rgb, size) for frame in frames[::stride]], length)
        heat = grad_cam(network, torch.tensor(clip, device=network.device)[None], stage)
        heat = F.interpolate(heat[None], (length * stride, *heat.shape[2:]), mode="trilinear")
        yield Window(frames, clip, heat[0, 0, : len(frames)].cpu().numpy())
