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
from counterflow.methods.fast.encoder import SIDE_MULTIPLE
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, Trace
from counterflow.methods.fast.redetection import DOUBT_LOGIT, SEEN_LOGIT, recover
from counterflow.tracking.model import Found, Memory, MotionModel
from counterflow.tracking.threads import side_by_side

WORKING_AREA = 512 * 512  # features are computed at about this size; polishing goes on to the full one
MAX_ZOOM = 2.0  # a small picture is enlarged, which makes its things large beside the network's window
CHUNK = 256  # points at a time on a CPU, so that their arrays stay in its cache
RETRY_EVERY = 3  # frames between whole-frame searches for a doubtful point
REST_AFTER = 8  # frames hidden, after which a point is looked for only at those times
# Training clips are short, and their things keep their looks better than real ones do. Hence:
DRIFT_SCALE = 0.3  # trust the recent view more than the network would
GONE_COST = 3.0  # ask this many more logits of a point that left the picture,
LOST_COST = 1.0  # and of one that has long been hidden: each has endless chances to settle on a look-alike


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
        zoom = min(MAX_ZOOM, math.sqrt(WORKING_AREA / (height * width)))
        working = [SIDE_MULTIPLE * max(1, round(side * zoom / SIDE_MULTIPLE)) for side in (height, width)]
        # Polishing reaches a pixel or two, so no image may be much over twice the size of the one before.
        steps = max(1, math.ceil(-math.log2(zoom) - 0.25))
        images = [torch.tensor(rgb)[None]]
        for step in range(1, steps):
            images.insert(0, _resize(images[0], *(round(side * zoom ** (step / steps)) for side in (height, width))))
        images.insert(0, _resize(images[0], *working))
        scale = torch.tensor([images[0].shape[2] / width, images[0].shape[1] / height], device=self.device)
        return EncodedFrame(self.network.encode([image.to(self.device) for image in images]), scale, (height, width))

    def match(self, source: EncodedFrame, target: EncodedFrame, xy: Tensor, guess: Tensor | None = None) -> Found:
        def match_some(points: Tensor) -> Found:
            trace, start = self._start(source, xy[points]), rescale(guesses[points], target.scale)
            return _found(self._locate(trace, target.pyramid, start), target)

        guesses = xy if guess is None else guess
        parts = side_by_side(match_some, self._chunks(torch.arange(len(xy), device=self.device)))
        return Found(*map(torch.cat, zip(*parts, strict=True)))

    def remember(self, frame: EncodedFrame, xy: Tensor) -> Memory:
        traces = [self._start(frame, points) for points in self._chunks(xy)]
        trace = Trace(*map(torch.cat, zip(*traces, strict=True)))
        blank = {name: xy.new_zeros(len(xy)) for name in ("phase", "missed", "seen", "log_error")}
        return trace._asdict() | blank | {"last_seen": trace.xy.clone()}

    def follow(self, memory: Memory, previous: EncodedFrame, frame: EncodedFrame, size: tuple[int, int]) -> Found:
        # Each point keeps time from its own query, so that its track cannot depend on the others.
        awake = (memory["phase"] == 0) | (frame.pyramid.holds(memory["xy"]) & (memory["missed"] < REST_AFTER))
        if awake.any():
            side_by_side(partial(self._follow_some, memory, frame.pyramid), self._chunks(awake.nonzero()[:, 0]))
        found = _found(Estimate(*(memory[name] for name in Estimate._fields)), frame)
        memory["phase"], memory["missed"] = (memory["phase"] + 1) % RETRY_EVERY, (memory["missed"] + 1) * ~found.visible
        return found

    def _follow_some(self, memory: Memory, pyramid: Pyramid, points: Tensor) -> None:
        trace = Trace(*(memory[name] for name in Trace._fields)).select(points)
        phase, missed, last_seen = (memory[name][points] for name in ("phase", "missed", "last_seen"))
        guess = trace.xy + trace.velocity
        estimate = _with_history(self._locate(trace, pyramid, guess, phase == 0), guess, missed, pyramid)
        surer = estimate._replace(log_error=estimate.log_error + math.log(DRIFT_SCALE))
        new = estimate._asdict() | self.network.advance(trace, surer, pyramid, _zeros(points))._asdict()
        # A point that is found again came from where it was last seen, and did not leap from its guess.
        shows = (estimate.seen > SEEN_LOGIT)[:, None]
        pace = (estimate.xy - last_seen) * (estimate.seen.sigmoid() / (missed + 1))[:, None]
        new |= {"velocity": pace.where(shows, new["velocity"]), "last_seen": estimate.xy.where(shows, last_seen)}
        for name, value in new.items():
            if not name.startswith("query"):
                memory[name].index_copy_(0, points, value)

    def _locate(self, trace: Trace, pyramid: Pyramid, guess: Tensor, may_retry: Tensor | bool = True) -> Estimate:
        first = self.network.locate(trace, pyramid, _zeros(guess), guess).estimate
        doubtful = ((first.seen < DOUBT_LOGIT) & may_retry).nonzero()[:, 0]
        if not len(doubtful):
            return first
        second = recover(self.network, trace.select(doubtful), pyramid, guess[doubtful], first.select(doubtful))
        return first.replaced(doubtful, second)

    def _start(self, frame: EncodedFrame, xy: Tensor) -> Trace:
        return self.network.start(frame.pyramid, _zeros(xy), rescale(xy, frame.scale))

    def _chunks(self, points: Tensor) -> Sequence[Tensor]:
        return points.tensor_split(max(1, math.ceil(len(points) / self.chunk)))


def _with_history(estimate: Estimate, guess: Tensor, missed: Tensor, pyramid: Pyramid) -> Estimate:
    gone = ~pyramid.holds(guess)
    seen = estimate.seen - torch.where(gone, GONE_COST, LOST_COST * (missed >= REST_AFTER))
    stays_out = gone & (seen <= SEEN_LOGIT) & pyramid.holds(estimate.xy)
    return estimate._replace(seen=seen, xy=torch.where(stays_out[:, None], guess, estimate.xy))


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
