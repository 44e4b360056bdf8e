"""A video's dominant motion, and what moves independently of it."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from counterflow.drawing.overlays import glow
from counterflow.drawing.sheets import FOUND
from counterflow.media.video import Frame, Video
from counterflow.media.windows import frames_in, in_groups
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.utils.errors import InputError
from counterflow.utils.progress import Progress, reporting

BATCH_SIZE = 16
FULL_GLOW = 0.25  # of error that the residual stage removes, in variances of the features
ARROW_FRAMES = 8
SHOWN_SIDE = 960  # at most


class Decomposition(NamedTuple):
    """For each of T frames, of the change to the next."""

    motion: np.ndarray  # [T,4] the picture's shift in pixels (x, y), its log magnification, and its turn in radians
    independent: np.ndarray  # [T,h,w] the error that only the residual stage removes


@torch.no_grad()
def split_motion(
    network: SdmNetwork, video: Video, step: int | None = None, progress: Progress | None = None
) -> Decomposition:
    """Every `step`-th frame is looked at, and the frames between share its answer."""
    config, step = network.config, step or frames_in(video, network.config.frame_seconds)
    step = min(step, video.expected_frames - 1)
    if step < 1:
        raise InputError(f"{video.name} has one frame, and so no motion")
    motions, maps, recent = [], [], list[Tensor]()
    pictures = reporting(video.frames(0, step, (config.side, config.side)), video.expected_frames // step + 1, progress)
    for frames in in_groups(pictures, BATCH_SIZE):
        rgb = torch.tensor(np.stack([frame.rgb for frame in frames]), device=network.device)
        clips = []
        for features in network.standardise(network.prepare(rgb)):
            recent = [*recent[1 - config.frames :], features]
            clips += [torch.stack(recent)] * (len(recent) > 1)
        for _, alike in groupby(clips, len):  # the first few have less of a past
            batch = torch.stack(list(alike))
            steps = network(batch)
            first, second = (
                (network.restore(u[:, -1]) - batch[:, -1]).square().mean(-1) for u in (steps.compensated, steps.final)
            )
            motions += (network.directed_token(batch[:, -2:]) @ network.to_camera.T).tolist()
            maps += (first - second).tolist()
    each = (np.arange(video.count_frames()) // step).clip(max=len(motions) - 1)
    motion = np.array(motions) * (video.width, video.height, 1, 1) / step
    return Decomposition(motion[each], np.array(maps, np.float32).reshape(-1, config.grid, config.grid)[each])


def draw_split(video: Video, split: Decomposition) -> Iterator[Frame]:
    """A line from the middle for the dominant shift, and a glow on what moves in some other way."""
    size = video.size_within(SHOWN_SIDE)
    middle = np.array(size) / 2
    for (rgb, time), motion, independent in zip(video.frames(size=size), *split, strict=True):
        picture = Image.fromarray(glow(rgb, independent / FULL_GLOW))
        tip, pen = (middle + ARROW_FRAMES * motion[:2] * size[0] / video.width).tolist(), ImageDraw.Draw(picture)
        pen.line([*middle.tolist(), *tip], FOUND, 3)
        pen.circle(tip, 5, FOUND)
        yield Frame(np.asarray(picture), time)
