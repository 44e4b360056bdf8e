"""The fast tracker's network: encode frames, describe points, and locate them in another frame."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.devices import vector
from counterflow.layers.mlp import StateUpdate
from counterflow.layers.sampling import is_inside, rescale, sample_patches
from counterflow.methods.fast.config import FastConfig
from counterflow.methods.fast.encoder import LEVELS, Encoder, cell_size, to_cells
from counterflow.methods.fast.refiner import SAMPLED, Polish, prepare_patches
from counterflow.methods.fast.search import REGION, SUPPORT, Search

NOTE = 16  # numbers that the network hands itself from one frame to the next
RETRY_LEVEL = 1
MAX_DRIFT = 4.0


class Pyramid(NamedTuple):
    """Encoded frames. Positions are in pixels of `images[0]`, the working size."""

    features: list[Tensor]  # [F,h,w,C], finest first
    images: list[Tensor]  # uint8 [F,H,W,3], one for each polishing step, coarsest first

    def holds(self, xy: Tensor) -> Tensor:
        return is_inside(xy, *self.images[0].shape[1:3])


class Trace(NamedTuple):
    """All that is known of N points: how each looked when asked for and when last seen, and its motion."""

    query_cells: Tensor  # [N,levels,K,C]
    query_support: Tensor  # [N,levels,HEADS,K]
    query_patches: Tensor  # [N,images,4,P]
    recent_cells: Tensor
    recent_support: Tensor
    recent_patches: Tensor
    xy: Tensor
    velocity: Tensor
    drift: Tensor  # expected error of the place where the recent view was taken
    note: Tensor

    def select(self, index: Tensor) -> "Trace":
        return Trace(*(part.index_select(0, index) for part in self))


class Step(NamedTuple):
    """The search of one level."""

    level: int
    guess: Tensor
    logits: Tensor
    xy: Tensor
    promise: Tensor  # logit of "within a cell of the point"
    state: Tensor


class Estimate(NamedTuple):
    xy: Tensor
    seen: Tensor  # logit of "visible, and about here"
    log_error: Tensor
    note: Tensor

    def select(self, index: Tensor) -> "Estimate":
        return Estimate(*(part.index_select(0, index) for part in self))

    def replaced(self, index: Tensor, new: "Estimate") -> "Estimate":
        return Estimate(*(part.index_copy(0, index, rows) for part, rows in zip(self, new, strict=True)))


class Workings(NamedTuple):
    """An estimate and the steps that led to it, which training marks too."""

    estimate: Estimate
    searches: list[Step]
    polishes: list[Tensor]


class FastNetwork(nn.Module):
    """Methods take each point's `frame` [N] in the pyramid, so that one call serves a batch of scenes."""

    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config.channels, config.blocks)
        self.first_states = nn.Parameter(torch.randn(2, config.state) * 0.3)  # for a first try and a retry
        self.recall = nn.Linear(NOTE, config.state, bias=False)
        self.descend = nn.Linear(config.state, config.state)
        self.search = Search(config.channels, config.state)
        self.promise = nn.Linear(config.state, 1)
        self.polish = Polish(config.state)
        self.conclude = StateUpdate(config.state, NOTE + 1, config.state)
        self.verdict = nn.Linear(config.state, 2 + NOTE)

    def encode(self, images: list[Tensor]) -> Pyramid:
        return Pyramid(self.encoder(images[0]), images)

    def describe(self, pyramid: Pyramid, frame: Tensor, xy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A view of each point: its cells, their support and its pixels."""
        levels = range(len(pyramid.features))
        cells = torch.stack([_cells(pyramid, level, frame, xy, SUPPORT).flatten(1, 2) for level in levels], 1)
        patches = torch.stack([_patches(pyramid, image, frame, xy) for image in pyramid.images], 1)
        return cells, self.search.support(cells), patches

    def start(self, pyramid: Pyramid, frame: Tensor, xy: Tensor) -> Trace:
        view = self.describe(pyramid, frame, xy)
        return Trace(*view, *view, xy, torch.zeros_like(xy), xy.new_zeros(len(xy)), xy.new_zeros(len(xy), NOTE))

    def locate(self, trace: Trace, pyramid: Pyramid, frame: Tensor, guess: Tensor, retry: bool = False) -> Workings:
        """Find points near `guess`, by all three stages: `approach`, `close_in` and `settle`."""
        searches = self.approach(trace, pyramid, frame, guess, retry)
        searches.append(self.close_in(trace, pyramid, frame, searches[-1].xy, searches[-1].state))
        estimate, polishes = self.settle(trace, pyramid, frame, searches[-1].xy, searches[-1].state, retry)
        return Workings(estimate, searches, polishes)

    def approach(self, trace: Trace, pyramid: Pyramid, frame: Tensor, guess: Tensor, retry: bool = False) -> list[Step]:
        """Search the coarse levels. A `retry` skips the coarsest, and expects to be shown look-alikes."""
        searches, state = list[Step](), self.first_states[int(retry)] + self.recall(trace.note)
        for level in range(RETRY_LEVEL if retry else LEVELS - 1, 0, -1):
            searches.append(self._search(trace, pyramid, frame, level, guess, state))
            guess, state = searches[-1].xy, searches[-1].state
        return searches

    def close_in(self, trace: Trace, pyramid: Pyramid, frame: Tensor, guess: Tensor, state: Tensor) -> Step:
        """Search the finest level."""
        return self._search(trace, pyramid, frame, 0, guess, state)

    def settle(
        self, trace: Trace, pyramid: Pyramid, frame: Tensor, xy: Tensor, state: Tensor, retry: bool = False
    ) -> tuple[Estimate, list[Tensor]]:
        """Polish on each image in turn, and judge the result. Also returns the place after each polish."""
        polishes = []
        for index, image in enumerate(pyramid.images):
            scale, guess = _scale(pyramid, image), xy.detach()
            views = _both_views(trace.query_patches, trace.recent_patches, index)
            target = _patches(pyramid, image, frame, guess)
            polished, step = self.polish(state, views, target, _doubt(trace.drift * scale[0]))
            if index < 2:  # as many as in training; the further steps of a large picture only move
                state = polished
            xy = guess + step / scale
            polishes.append(xy)

        state = self.conclude(state, trace.note, torch.full_like(xy[:, :1], retry))
        verdict = self.verdict(F.rms_norm(state, state.shape[-1:]))
        return Estimate(xy, verdict[:, 0], verdict[:, 1], verdict[:, 2:].tanh()), polishes

    def advance(self, trace: Trace, estimate: Estimate, pyramid: Pyramid, frame: Tensor) -> Trace:
        """The trace after a frame. A hidden point keeps its view, or it would leave with whatever covers it."""
        xy, seen = estimate.xy.detach(), estimate.seen.detach()
        refresh = ((seen > 0) & pyramid.holds(xy)).float()
        cells, support, patches = self.describe(pyramid, frame, xy)
        return trace._replace(
            recent_cells=trace.recent_cells.lerp(cells, refresh[:, None, None, None]),
            recent_support=trace.recent_support.lerp(support, refresh[:, None, None, None]),
            recent_patches=trace.recent_patches.lerp(patches, refresh[:, None, None, None]),
            xy=xy,
            velocity=(xy - trace.xy) * seen.sigmoid()[:, None],
            drift=trace.drift.lerp(estimate.log_error.detach().exp().clamp(max=MAX_DRIFT), refresh),
            note=estimate.note,
        )

    def resemblance(self, trace: Trace, pyramid: Pyramid, frame: Tensor, places: Tensor) -> Tensor:
        """How like each point its `places` [N,K,2] look, as they stand: far cheaper than a search round each."""
        count, rivals = places.shape[:2]
        cells = _cells(pyramid, RETRY_LEVEL, frame.repeat_interleave(rivals), places.flatten(0, 1), SUPPORT)
        support = _both_views(trace.query_support, trace.recent_support, RETRY_LEVEL).softmax(-1).mean(2)
        views = _both_views(trace.query_cells, trace.recent_cells, RETRY_LEVEL) * support[..., None]
        return (cells.view(count, rivals, -1) @ views.flatten(2).mT).amax(-1)

    def _search(self, trace: Trace, pyramid: Pyramid, frame: Tensor, level: int, guess: Tensor, state: Tensor) -> Step:
        cells = _both_views(trace.query_cells, trace.recent_cells, level)
        support = _both_views(trace.query_support, trace.recent_support, level)
        size, doubt, guess = cell_size(level), _doubt(trace.drift / cell_size(level)), guess.detach()
        state, step, logits = self.search(state, cells, support, _cells(pyramid, level, frame, guess, REGION), doubt)
        state = F.rms_norm(state, state.shape[-1:])
        return Step(level, guess, logits, guess + size * step, self.promise(state)[:, 0], self.descend(state))


def _both_views(query: Tensor, recent: Tensor, index: int) -> Tensor:
    return torch.stack([query[:, index], recent[:, index]], 1)


def _cells(pyramid: Pyramid, level: int, frame: Tensor, xy: Tensor, size: int) -> Tensor:
    return sample_patches(pyramid.features[level], frame, to_cells(xy, level), size)


def _patches(pyramid: Pyramid, image: Tensor, frame: Tensor, xy: Tensor) -> Tensor:
    return prepare_patches(sample_patches(image, frame, rescale(xy, _scale(pyramid, image)), SAMPLED))


def _scale(pyramid: Pyramid, image: Tensor) -> Tensor:
    working = pyramid.images[0]
    return vector(*(image.shape[axis] / working.shape[axis] for axis in (2, 1)), device=image.device)


def _doubt(drift: Tensor) -> Tensor:
    return (drift + 0.02).log()[:, None] + 2
