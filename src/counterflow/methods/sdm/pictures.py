"""The paper's diagnostics, as pictures: each stage's errors, extrapolation, and motion swapping."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.drawing.sheets import Panel, colour_map
from counterflow.media.video import Video
from counterflow.media.windows import frames_in, pick_frames
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.methods.sdm.scores import stage_errors
from counterflow.utils.errors import InputError


class Clip(NamedTuple):
    pictures: np.ndarray  # uint8 [T,S,S,3]
    prepared: Tensor  # [1,T,P,C]


def read_clip(network: SdmNetwork, video: Video, start: int) -> Clip:
    """One clip like those of training, from the frame `start`."""
    config, left = network.config, video.count_frames() - 1 - start
    step = min(frames_in(video, config.frame_seconds), left // (config.frames - 1))
    if start < 0 or step < 1:
        raise InputError(f"{video.name} does not have {config.frames} frames from frame {start} on")
    pictures = pick_frames(video, list(range(start, start + step * config.frames, step)), (config.side, config.side))
    return Clip(pictures, network.prepare(torch.tensor(pictures, device=network.device)[None]))


def draw_stages(network: SdmNetwork, clip: Clip) -> list[list[Panel]]:
    errors = stage_errors(network, clip.prepared)[0, :3].unflatten(1, (network.config.grid, -1)).cpu().numpy()
    stages = zip(("Copying", "After primary", "After residual"), errors, strict=True)
    maps = [Panel(f"{name}: error {error.mean():.2f}", colour_map(error, 0, errors.max())) for name, error in stages]
    return [[Panel("Before", clip.pictures[-2]), Panel("After", clip.pictures[-1]), *maps]]


@torch.no_grad()
def draw_continuation(network: SdmNetwork, scene: Clip, donor: Clip, steps: int) -> list[list[Panel]]:
    """The donor's last tokens, applied again and again to the scene's last frame. It may be its own donor."""
    tokens, maps = network(network.standardise(donor.prepared)), [network.standardise(scene.prepared)[:, -1]]
    for _ in range(steps):
        maps.append(network.advance(maps[-1], tokens.primary[:, -1], tokens.residual[:, -1]))
    features = torch.cat(maps) - maps[0].mean(1)
    components = features @ torch.linalg.svd(features[0], full_matrices=False).Vh[:3].T
    colours = (128 + 60 * components / components[0].std(0)).clamp(0, 255).byte()
    colours = colours.unflatten(1, (network.config.grid, -1))
    return [
        [
            *(Panel(f"Motion from, {at}", rgb) for at, rgb in enumerate(donor.pictures)),
            Panel("Applied to", scene.pictures[-1]),
        ],
        [Panel(f"Step {at}" if at else "Its features", rgb) for at, rgb in enumerate(colours.cpu().numpy())],
    ]
