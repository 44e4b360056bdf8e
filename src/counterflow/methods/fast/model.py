"""The fast network as a motion model: sizes, coordinates, and which points get how much work."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.sampling import is_inside, rescale
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, Trace
from counterflow.methods.fast.recovery import is_doubtful, recover
from counterflow.tracking.model import Found, Memory, MotionModel

WORKING_AREA = 512 * 512  # features are computed at no more than this; polishing goes on to full size
CHUNK = 256  # points at a time on a CPU, so that their arrays stay in its cache
SEEN_LOGIT = -1.0
RETRY_EVERY = 4  # frames between searches for a point that stays lost
EAGER = 2


class EncodedFrame(NamedTuple):
    pyramid: Pyramid
    scale: Tensor  # from the user's (x, y) to working pixels
    size: tuple[int, int]


class FastModel(MotionModel[EncodedFrame]):
    def __init__(self, network: FastNetwork, device: torch.device) -> None:
        self.network, self.device = network.to(device).eval().requires_grad_(False), device
        self.chunk = CHUNK if device.type == "cpu" else 32 * CHUNK

    def encode(self, rgb: np.ndarray) -> EncodedFrame:
        height, width = rgb.shape[:2]
        shrink = min(1, math.sqrt(WORKING_AREA / (height * width)))
        # Polishing reaches a pixel or two, so no image may be much over twice the size of the one before.
        steps = max(1, math.ceil(-math.log2(shrink) - 0.25))
        images = [torch.tensor(rgb)[None]]
        for step in range(1, steps + 1):
            factor = shrink ** (step / steps)
            images.insert(0, _resize(images[0], max(1, round(height * factor)), max(1, round(width * factor))))
        scale = torch.tensor([images[0].shape[2] / width, images[0].shape[1] / height], device=self.device)
        return EncodedFrame(self.network.encode([image.to(self.device) for image in images]), scale, (height, width))

    def match(self, source: EncodedFrame, target: EncodedFrame, xy: Tensor, guess: Tensor | None = None) -> Found:
        parts = []
        for points, start in zip(xy.split(self.chunk), (xy if guess is None else guess).split(self.chunk), strict=True):
            trace, missed = self._start(source, points), _zeros(points)
            parts.append(_found(self._locate(trace, target.pyramid, rescale(start, target.scale), missed), target))
        return Found(*map(torch.cat, zip(*parts, strict=True)))

    def remember(self, frame: EncodedFrame, xy: Tensor) -> Memory:
        traces = [self._start(frame, points) for points in xy.split(self.chunk)]
        trace = Trace(*map(torch.cat, zip(*traces, strict=True)))
        return trace._asdict() | {"missed": _zeros(xy), "seen": _zeros(xy).float(), "log_error": _zeros(xy).float()}

    def follow(self, memory: Memory, previous: EncodedFrame, frame: EncodedFrame, size: tuple[int, int]) -> Found:
        everything, missed = Trace(*(memory[name] for name in Trace._fields)), memory["missed"]
        # A point that has left the picture rests between searches.
        awake = is_inside(everything.xy, *frame.pyramid.images[0].shape[1:3]) | _is_due(missed)
        for points in awake.nonzero()[:, 0].split(self.chunk) if awake.any() else ():
            trace = everything.select(points)
            estimate = self._locate(trace, frame.pyramid, trace.xy + trace.velocity, missed[points])
            advanced = self.network.advance(trace, estimate, frame.pyramid, _zeros(points))
            for name, value in (estimate._asdict() | advanced._asdict()).items():
                if not name.startswith("query"):
                    memory[name].index_copy_(0, points, value)
        latest = Estimate(*(memory[name] for name in Estimate._fields))
        found = _found(latest, frame)
        memory["missed"] = (missed + 1) * (is_doubtful(latest) | ~found.visible)
        return found

    def _start(self, frame: EncodedFrame, xy: Tensor) -> Trace:
        return self.network.start(frame.pyramid, _zeros(xy), rescale(xy, frame.scale))

    def _locate(self, trace: Trace, pyramid: Pyramid, guess: Tensor, missed: Tensor) -> Estimate:
        estimate = self.network.locate(trace, pyramid, _zeros(guess), guess).estimate
        doubtful = (is_doubtful(estimate) & _is_due(missed)).nonzero()[:, 0]
        if len(doubtful):
            first = Estimate(*(part[doubtful] for part in estimate))
            second = recover(self.network, trace.select(doubtful), pyramid, guess[doubtful], first, missed[doubtful])
            for part, better in zip(estimate, second, strict=True):
                part[doubtful] = better
        return estimate


def _is_due(missed: Tensor) -> Tensor:
    """Each point keeps its own timetable, so that its track cannot depend on the others."""
    return (missed < EAGER) | (missed % RETRY_EVERY == 0)


def _found(estimate: Estimate, frame: EncodedFrame) -> Found:
    xy = rescale(estimate.xy, 1 / frame.scale)
    visible = (estimate.seen > SEEN_LOGIT) & is_inside(xy, *frame.size)
    return Found(xy, visible, estimate.log_error.exp() / frame.scale.mean())


def _zeros(points: Tensor) -> Tensor:
    return torch.zeros(len(points), dtype=torch.long, device=points.device)


def _resize(image: Tensor, height: int, width: int) -> Tensor:
    if image.shape[1:3] == (height, width):
        return image
    resized = F.interpolate(image.permute(0, 3, 1, 2), (height, width), mode="bilinear", antialias=True)
    return resized.permute(0, 2, 3, 1).contiguous()
