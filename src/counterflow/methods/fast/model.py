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
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, TrackState
from counterflow.methods.fast.redetection import REDETECT_LOGIT, VISIBLE_LOGIT, redetect
from counterflow.tracking.model import Found, Memory, MotionModel
from counterflow.tracking.threads import parallel_map

WORKING_AREA = 512 * 512  # features are computed at about this size; refinement goes on to the full one
MAX_ZOOM = 2.0  # a small picture is enlarged, which makes its objects large beside the network's window
CHUNK = 256  # points at a time on a CPU, so that their arrays stay in its cache
RETRY_EVERY = 3  # frames between whole-frame searches for an uncertain point
LOST_AFTER = 8  # frames hidden, after which a point is searched for only at those times
# Training clips are short, and their objects keep their appearance better than real ones do. Hence:
DRIFT_SCALE = 0.3  # trust the recent view more than the network would
OUTSIDE_PENALTY = 3.0  # ask this many more logits of a point that left the picture,
LOST_PENALTY = 1.0  # and of one that has long been hidden: each has endless chances to settle on a distractor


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
        # Refinement reaches a pixel or two, so no image may be much over twice the size of the one before.
        steps = max(1, math.ceil(-math.log2(zoom) - 0.25))
        images = [torch.tensor(rgb)[None]]
        for step in range(1, steps):
            images.insert(0, _resize(images[0], *(round(side * zoom ** (step / steps)) for side in (height, width))))
        images.insert(0, _resize(images[0], *working))
        scale = torch.tensor([images[0].shape[2] / width, images[0].shape[1] / height], device=self.device)
        return EncodedFrame(self.network.encode([image.to(self.device) for image in images]), scale, (height, width))

    def match(self, source: EncodedFrame, target: EncodedFrame, xy: Tensor, guess: Tensor | None = None) -> Found:
        def match_some(points: Tensor) -> Found:
            track, start = self._start(source, xy[points]), rescale(guesses[points], target.scale)
            return _found(self._locate(track, target.pyramid, start), target)

        guesses = xy if guess is None else guess
        parts = parallel_map(match_some, self._chunks(torch.arange(len(xy), device=self.device)), self.device)
        return Found(*map(torch.cat, zip(*parts, strict=True)))

    def remember(self, frame: EncodedFrame, xy: Tensor) -> Memory:
        traces = [self._start(frame, points) for points in self._chunks(xy)]
        track = TrackState(*map(torch.cat, zip(*traces, strict=True)))
        blank = {name: xy.new_zeros(len(xy)) for name in ("phase", "frames_hidden", "visibility", "log_error")}
        return track._asdict() | blank | {"last_seen": track.xy.clone()}

    def follow(self, memory: Memory, previous: EncodedFrame, frame: EncodedFrame, size: tuple[int, int]) -> Found:
        # Each point keeps time from its own query, so that its track cannot depend on the others.
        active = (memory["phase"] == 0) | (
            frame.pyramid.contains(memory["xy"]) & (memory["frames_hidden"] < LOST_AFTER)
        )
        if active.any():
            chunks = self._chunks(active.nonzero()[:, 0])
            parallel_map(partial(self._follow_some, memory, frame.pyramid), chunks, self.device)
        found = _found(Estimate(*(memory[name] for name in Estimate._fields)), frame)
        memory["phase"] = (memory["phase"] + 1) % RETRY_EVERY
        memory["frames_hidden"] = (memory["frames_hidden"] + 1) * ~found.visible
        return found

    def _follow_some(self, memory: Memory, pyramid: Pyramid, points: Tensor) -> None:
        track = TrackState(*(memory[name] for name in TrackState._fields)).select(points)
        phase, frames_hidden, last_seen = (memory[name][points] for name in ("phase", "frames_hidden", "last_seen"))
        guess = track.xy + track.velocity
        estimate = _with_history(self._locate(track, pyramid, guess, phase == 0), guess, frames_hidden, pyramid)
        trusting = estimate._replace(log_error=estimate.log_error + math.log(DRIFT_SCALE))
        new = estimate._asdict() | self.network.advance(track, trusting, pyramid, _zeros(points))._asdict()
        # A point that is found again came from where it was last seen, and did not leap from its guess.
        shows = (estimate.visibility > VISIBLE_LOGIT)[:, None]
        velocity = (estimate.xy - last_seen) * (estimate.visibility.sigmoid() / (frames_hidden + 1))[:, None]
        new |= {
            "velocity": velocity.where(shows, new["velocity"]),
            "last_seen": estimate.xy.where(shows, last_seen),
        }
        for name, value in new.items():
            if not name.startswith("query"):
                memory[name].index_copy_(0, points, value)

    def _locate(self, track: TrackState, pyramid: Pyramid, guess: Tensor, may_retry: Tensor | bool = True) -> Estimate:
        first = self.network.locate(track, pyramid, _zeros(guess), guess).estimate
        uncertain = ((first.visibility < REDETECT_LOGIT) & may_retry).nonzero()[:, 0]
        if not len(uncertain):
            return first
        second = redetect(self.network, track.select(uncertain), pyramid, guess[uncertain], first.select(uncertain))
        return first.replaced(uncertain, second)

    def _start(self, frame: EncodedFrame, xy: Tensor) -> TrackState:
        return self.network.start(frame.pyramid, _zeros(xy), rescale(xy, frame.scale))

    def _chunks(self, points: Tensor) -> Sequence[Tensor]:
        return points.tensor_split(max(1, math.ceil(len(points) / self.chunk)))


def _with_history(estimate: Estimate, guess: Tensor, frames_hidden: Tensor, pyramid: Pyramid) -> Estimate:
    outside = ~pyramid.contains(guess)
    visibility = estimate.visibility - torch.where(
        outside, OUTSIDE_PENALTY, LOST_PENALTY * (frames_hidden >= LOST_AFTER)
    )
    stays_out = outside & (visibility <= VISIBLE_LOGIT) & pyramid.contains(estimate.xy)
    return estimate._replace(visibility=visibility, xy=torch.where(stays_out[:, None], guess, estimate.xy))


def _found(estimate: Estimate, frame: EncodedFrame) -> Found:
    xy = rescale(estimate.xy, 1 / frame.scale)
    visible = (estimate.visibility > VISIBLE_LOGIT) & is_inside(xy, *frame.size)
    return Found(xy, visible, estimate.log_error.exp() / frame.scale.mean())


def _zeros(points: Tensor) -> Tensor:
    return torch.zeros(len(points), dtype=torch.long, device=points.device)


def _resize(image: Tensor, height: int, width: int) -> Tensor:
    if image.shape[1:3] == (height, width):
        return image
    resized = F.interpolate(image.permute(0, 3, 1, 2), (height, width), mode="bilinear", antialias=True)
    return resized.permute(0, 2, 3, 1).contiguous()
