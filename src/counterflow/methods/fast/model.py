"""The fast network as a motion model: sizes, coordinates, and which points get how much work."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.sampling import is_inside, rescale
from counterflow.methods.fast.camera import camera_shift, phase_spectrum
from counterflow.methods.fast.encoder import SIDE_MULTIPLE
from counterflow.methods.fast.following import LOST_AFTER, follow_points, start_points
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, only_frame
from counterflow.methods.fast.redetection import LOGITS_PER_PIXEL, VISIBLE_LOGIT, redetect
from counterflow.tracking.model import Found, Memory, MotionModel
from counterflow.tracking.threads import parallel_map

WORKING_AREA = 512 * 512  # features are computed at about this size; refinement goes on to the full one
MAX_ZOOM = 2.0  # a small picture is enlarged, which makes its objects large beside the network's window
CHUNK = 256  # points at a time on a CPU, so that their arrays stay in its cache
RETRY_EVERY = 3  # frames between whole-frame searches for an uncertain point


class EncodedFrame(NamedTuple):
    pyramid: Pyramid
    scale: Tensor  # from the user's (x, y) to working pixels
    size: tuple[int, int]
    spectrum: Tensor


class FastModel(MotionModel[EncodedFrame]):
    def __init__(self, network: FastNetwork, device: torch.device) -> None:
        self.network, self.device = network.to(device).eval().requires_grad_(False), device
        self.chunk = CHUNK if device.type == "cpu" else 32 * CHUNK

    def encode(self, rgb: np.ndarray) -> EncodedFrame:
        height, width = rgb.shape[:2]
        zoom = min(MAX_ZOOM, math.sqrt(WORKING_AREA / (height * width)))
        working = [SIDE_MULTIPLE * max(1, round(side * zoom / SIDE_MULTIPLE)) for side in (height, width)]
        # Refinement reaches a pixel or two, so no image may be much over twice the size of the one before.
        steps = max(1, math.ceil(-math.log2(zoom) - 0.25))
        images = [torch.tensor(rgb)[None]]
        for step in range(1, steps):
            images.insert(0, _resize(images[0], *(round(side * zoom ** (step / steps)) for side in (height, width))))
        images.insert(0, _resize(images[0], *working))
        scale = torch.tensor([images[0].shape[2] / width, images[0].shape[1] / height], device=self.device)
        pyramid = self.network.encode([image.to(self.device) for image in images])
        return EncodedFrame(pyramid, scale, (height, width), phase_spectrum(pyramid.images[0]))

    def match(self, source: EncodedFrame, target: EncodedFrame, xy: Tensor, guess: Tensor | None = None) -> Found:
        def match_some(points: Tensor) -> Found:
            frame, start = only_frame(points), rescale(guesses[points], target.scale)
            track = self.network.start(source.pyramid, frame, rescale(xy[points], source.scale))
            first = self.network.locate(track, target.pyramid, frame, start).estimate
            cost = torch.full_like(first.visibility, LOGITS_PER_PIXEL)
            return _found(redetect(self.network, track, target.pyramid, start, first, cost), target)

        guesses = xy if guess is None else guess
        parts = parallel_map(match_some, self._chunks(torch.arange(len(xy), device=self.device)), self.device)
        return Found(*map(torch.cat, zip(*parts, strict=True)))

    def remember(self, frame: EncodedFrame, xy: Tensor) -> Memory:
        start = partial(start_points, self.network, frame.pyramid)
        parts = parallel_map(start, self._chunks(rescale(xy, frame.scale)), self.device)
        return {name: torch.cat([part.pop(name) for part in parts]) for name in list(parts[0])}

    def follow(self, memory: Memory, previous: EncodedFrame, frame: EncodedFrame, size: tuple[int, int]) -> Found:
        # Each point keeps time from its own query, so that its track cannot depend on the others.
        searching = frame.pyramid.contains(memory["xy"]) & (memory["frames_hidden"] < LOST_AFTER)
        if (active := (memory["phase"] == 0) | searching).any():
            shift = camera_shift(previous.spectrum, frame.spectrum)
            step = partial(follow_points, self.network, memory, frame.pyramid, shift)
            parallel_map(step, self._chunks(active.nonzero()[:, 0]), self.device)
        found = _found(Estimate(*(memory[name] for name in Estimate._fields)), frame)
        memory["phase"] = (memory["phase"] + 1) % RETRY_EVERY
        memory["frames_hidden"] = (memory["frames_hidden"] + 1) * ~found.visible
        return found

    def _chunks(self, points: Tensor) -> Sequence[Tensor]:
        return points.tensor_split(max(1, math.ceil(len(points) / self.chunk)))


def _found(estimate: Estimate, frame: EncodedFrame) -> Found:
    xy = rescale(estimate.xy, 1 / frame.scale)
    visible = (estimate.visibility > VISIBLE_LOGIT) & is_inside(xy, *frame.size)
    return Found(xy, visible, estimate.log_error.exp() / frame.scale.mean())


def _resize(image: Tensor, height: int, width: int) -> Tensor:
    if image.shape[1:3] == (height, width):
        return image
    resized = F.interpolate(image.permute(0, 3, 1, 2), (height, width), mode="bilinear", antialias=True)
    return resized.permute(0, 2, 3, 1).contiguous()
