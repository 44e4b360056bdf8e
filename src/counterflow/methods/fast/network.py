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
from counterflow.methods.fast.refiner import SAMPLED, SubpixelRefiner, prepare_patches
from counterflow.methods.fast.search import REGION, SUPPORT, Search

HIDDEN_WIDTH = 16  # of the recurrent state, carried from one frame to the next
RETRY_LEVEL = 1
MAX_DRIFT = 4.0


class Pyramid(NamedTuple):
    """Encoded frames. Positions are in pixels of `images[0]`, the working size."""

    features: list[Tensor]  # [F,h,w,C], finest first
    images: list[Tensor]  # uint8 [F,H,W,3], one for each refinement, coarsest first

    def contains(self, xy: Tensor) -> Tensor:
        return is_inside(xy, *self.images[0].shape[1:3])

    def scale_to(self, image: Tensor) -> Tensor:
        """From working pixels to those of `image` [F,H,W,3], along x and y."""
        return vector(*(image.shape[axis] / self.images[0].shape[axis] for axis in (2, 1)), device=image.device)


class TrackState(NamedTuple):
    """N points: the view of each on its query frame and when last seen, its motion and its hidden state."""

    query_cells: Tensor  # [N,levels,K,C]
    query_support: Tensor  # [N,levels,HEADS,K]
    query_patches: Tensor  # [N,images,4,P]
    recent_cells: Tensor
    recent_support: Tensor
    recent_patches: Tensor
    xy: Tensor
    velocity: Tensor
    drift: Tensor  # expected error of the position where the recent view was taken
    hidden: Tensor

    def select(self, index: Tensor) -> "TrackState":
        return TrackState(*(part.index_select(0, index) for part in self))


class SearchOutput(NamedTuple):
    """The search of one level."""

    level: int
    guess: Tensor
    logits: Tensor
    xy: Tensor
    confidence: Tensor  # logit of "within a cell of the point"
    state: Tensor


class Estimate(NamedTuple):
    xy: Tensor
    visibility: Tensor  # logit of "visible, and about here"
    log_error: Tensor
    hidden: Tensor

    def select(self, index: Tensor) -> "Estimate":
        return Estimate(*(part.index_select(0, index) for part in self))

    def replaced(self, index: Tensor, new: "Estimate") -> "Estimate":
        return Estimate(*(part.index_copy(0, index, rows) for part, rows in zip(self, new, strict=True)))


class StageOutputs(NamedTuple):
    """An estimate, and the output of each stage before it, for deep supervision."""

    estimate: Estimate
    searches: list[SearchOutput]
    refinements: list[Tensor]


class FastNetwork(nn.Module):
    """Methods take each point's `frame` [N] in the pyramid, so that one call serves a batch of scenes.

    Attribute names are keys in checkpoints: `promise` is the confidence head, `polish` the sub-pixel refiner, and
    `verdict` the head for visibility, error and hidden state.
    """

    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config.channels, config.blocks)
        self.first_states = nn.Parameter(torch.randn(2, config.state) * 0.3)  # for a first try and a retry
        self.recall = nn.Linear(HIDDEN_WIDTH, config.state, bias=False)
        self.descend = nn.Linear(config.state, config.state)
        self.search = Search(config.channels, config.state)
        self.promise = nn.Linear(config.state, 1)
        self.polish = SubpixelRefiner(config.state)
        self.conclude = StateUpdate(config.state, HIDDEN_WIDTH + 1, config.state)
        self.verdict = nn.Linear(config.state, 2 + HIDDEN_WIDTH)

    def encode(self, images: list[Tensor]) -> Pyramid:
        return Pyramid(self.encoder(images[0]), images)

    def describe(self, pyramid: Pyramid, frame: Tensor, xy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A view of each point: its cells, their support and its pixels."""
        levels = range(len(pyramid.features))
        cells = torch.stack([_cells(pyramid, level, frame, xy, SUPPORT).flatten(1, 2) for level in levels], 1)
        patches = torch.stack([_patches(pyramid, image, frame, xy) for image in pyramid.images], 1)
        return cells, self.search.support(cells), patches

    def start(self, pyramid: Pyramid, frame: Tensor, xy: Tensor) -> TrackState:
        view = self.describe(pyramid, frame, xy)
        return TrackState(
            *view, *view, xy, torch.zeros_like(xy), xy.new_zeros(len(xy)), xy.new_zeros(len(xy), HIDDEN_WIDTH)
        )

    def locate(
        self,
        track: TrackState,
        pyramid: Pyramid,
        frame: Tensor,
        guess: Tensor,
        retry: bool = False,
        local: bool = False,
    ) -> StageOutputs:
        """Find points near `guess`, by `search_coarse` (unless `local`), `search_fine` and `refine`."""
        searches = [] if local else self.search_coarse(track, pyramid, frame, guess, retry)
        start = (searches[-1].xy, searches[-1].state) if searches else (guess, self._first_state(track, retry))
        searches.append(self.search_fine(track, pyramid, frame, *start))
        estimate, refinements = self.refine(track, pyramid, frame, searches[-1].xy, searches[-1].state, retry)
        return StageOutputs(estimate, searches, refinements)

    def search_coarse(
        self, track: TrackState, pyramid: Pyramid, frame: Tensor, guess: Tensor, retry: bool = False
    ) -> list[SearchOutput]:
        """Search the coarse levels. A `retry` skips the coarsest, and expects distractors."""
        searches, state = list[SearchOutput](), self._first_state(track, retry)
        for level in range(RETRY_LEVEL if retry else LEVELS - 1, 0, -1):
            searches.append(self._search(track, pyramid, frame, level, guess, state))
            guess, state = searches[-1].xy, searches[-1].state
        return searches

    def search_fine(
        self, track: TrackState, pyramid: Pyramid, frame: Tensor, guess: Tensor, state: Tensor
    ) -> SearchOutput:
        """Search the finest level."""
        return self._search(track, pyramid, frame, 0, guess, state)

    def refine(
        self, track: TrackState, pyramid: Pyramid, frame: Tensor, xy: Tensor, state: Tensor, retry: bool = False
    ) -> tuple[Estimate, list[Tensor]]:
        """Refine on each image in turn, and predict visibility and error. Also returns the position after each."""
        refinements = []
        for index, image in enumerate(pyramid.images):
            scale, guess = pyramid.scale_to(image), xy.detach()
            views = _both_views(track.query_patches, track.recent_patches, index)
            target = _patches(pyramid, image, frame, guess)
            refined, step = self.polish(state, views, target, _uncertainty(track.drift * scale[0]))
            if index < 2:  # as many as in training; the further steps of a large picture only move
                state = refined
            xy = guess + step / scale
            refinements.append(xy)

        state = self.conclude(state, track.hidden, torch.full_like(xy[:, :1], retry))
        output = self.verdict(F.rms_norm(state, state.shape[-1:]))
        return Estimate(xy, output[:, 0], output[:, 1], output[:, 2:].tanh()), refinements

    def advance(self, track: TrackState, estimate: Estimate, pyramid: Pyramid, frame: Tensor) -> TrackState:
        """The state after a frame. A hidden point keeps its view, or it would leave with its occluder."""
        xy, visibility = estimate.xy.detach(), estimate.visibility.detach()
        refresh = ((visibility > 0) & pyramid.contains(xy)).float()
        cells, support, patches = self.describe(pyramid, frame, xy)
        return track._replace(
            recent_cells=track.recent_cells.lerp(cells, refresh[:, None, None, None]),
            recent_support=track.recent_support.lerp(support, refresh[:, None, None, None]),
            recent_patches=track.recent_patches.lerp(patches, refresh[:, None, None, None]),
            xy=xy,
            velocity=(xy - track.xy) * visibility.sigmoid()[:, None],
            drift=track.drift.lerp(estimate.log_error.detach().exp().clamp(max=MAX_DRIFT), refresh),
            hidden=estimate.hidden,
        )

    def similarity(self, track: TrackState, pyramid: Pyramid, frame: Tensor, positions: Tensor) -> Tensor:
        """Each point's similarity to its `positions` [N,K,2], with no search: far cheaper than one round each."""
        count, candidates = positions.shape[:2]
        cells = _cells(pyramid, RETRY_LEVEL, frame.repeat_interleave(candidates), positions.flatten(0, 1), SUPPORT)
        support = _both_views(track.query_support, track.recent_support, RETRY_LEVEL).softmax(-1).mean(2)
        views = _both_views(track.query_cells, track.recent_cells, RETRY_LEVEL) * support[..., None]
        return (cells.view(count, candidates, -1) @ views.flatten(2).mT).amax(-1)

    def _first_state(self, track: TrackState, retry: bool) -> Tensor:
        return self.first_states[int(retry)] + self.recall(track.hidden)

    def _search(
        self, track: TrackState, pyramid: Pyramid, frame: Tensor, level: int, guess: Tensor, state: Tensor
    ) -> SearchOutput:
        cells = _both_views(track.query_cells, track.recent_cells, level)
        support = _both_views(track.query_support, track.recent_support, level)
        size, uncertainty, guess = cell_size(level), _uncertainty(track.drift / cell_size(level)), guess.detach()
        state, step, logits = self.search(
            state, cells, support, _cells(pyramid, level, frame, guess, REGION), uncertainty
        )
        state = F.rms_norm(state, state.shape[-1:])
        return SearchOutput(level, guess, logits, guess + size * step, self.promise(state)[:, 0], self.descend(state))


def only_frame(points: Tensor) -> Tensor:
    """Each point's `frame`, in a pyramid of one frame."""
    return torch.zeros(len(points), dtype=torch.long, device=points.device)


def _both_views(query: Tensor, recent: Tensor, index: int) -> Tensor:
    return torch.stack([query[:, index], recent[:, index]], 1)


def _cells(pyramid: Pyramid, level: int, frame: Tensor, xy: Tensor, size: int) -> Tensor:
    return sample_patches(pyramid.features[level], frame, to_cells(xy, level), size)


def _patches(pyramid: Pyramid, image: Tensor, frame: Tensor, xy: Tensor) -> Tensor:
    return prepare_patches(sample_patches(image, frame, rescale(xy, pyramid.scale_to(image)), SAMPLED))


def _uncertainty(drift: Tensor) -> Tensor:
    return (drift + 0.02).log()[:, None] + 2
