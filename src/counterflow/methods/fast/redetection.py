"""Re-detection: searching the whole frame for a point, when the local search has failed."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from counterflow.layers.sampling import pixel_grid
from counterflow.methods.fast.encoder import cell_size, from_cells
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, TrackState, only_frame
from counterflow.methods.fast.search import MIDDLE

VISIBLE_LOGIT = -0.7  # above this a point is reported as visible
REDETECT_LOGIT = 0.0  # below this it is worth a search
MIN_CONFIDENCE = -3.0  # a less confident coarse search is not refined
MARGIN = 1.0  # logits by which a new position must beat the first answer
LOGITS_PER_PIXEL = 0.005  # what distance from the guess costs a position
AMBIGUOUS_LOGITS_PER_PIXEL = 0.1  # the same, for a point with look-alikes: only nearness can tell them apart
SIMILARITY_PER_LOGIT = 0.1  # what it costs a candidate, in proportion
PEAKS = (2, 2, 1)  # candidates taken from each level
TILE = 4  # one at most comes from each TILE x TILE cells


def redetect(
    network: FastNetwork,
    track: TrackState,
    pyramid: Pyramid,
    guess: Tensor,
    first: Estimate,
    cost: Tensor,
    allowed: Tensor | bool = True,
) -> Estimate:
    """Try each uncertain point at its best candidate, and keep what is found there if it clearly beats `first`.

    A position loses `cost` [N] logits for each pixel that it lies from the guess.
    """
    points = ((first.visibility < REDETECT_LOGIT) & allowed).nonzero()[:, 0]
    if not len(points):
        return first
    track, guess, cost, frame = track.select(points), guess[points], cost[points], only_frame(points)
    positions = candidates(track, pyramid.features, guess)
    penalties = SIMILARITY_PER_LOGIT * cost[:, None] * (positions - guess[:, None]).norm(dim=-1)
    position = _best_candidate(network, track, pyramid, positions, penalties)
    coarse = network.search_coarse(track, pyramid, frame, position, retry=True)[-1]
    confident = (coarse.confidence - cost * (coarse.xy - guess).norm(dim=-1) > MIN_CONFIDENCE).nonzero()[:, 0]
    if not len(confident):
        return first

    track, frame, points = track.select(confident), frame[confident], points[confident]
    near = network.search_fine(track, pyramid, frame, coarse.xy[confident], coarse.state[confident])
    second, _ = network.refine(track, pyramid, frame, near.xy, near.state, retry=True)
    penalty = cost[confident] * (second.xy - guess[confident]).norm(dim=-1)
    second = second._replace(visibility=second.visibility - penalty)
    better = (second.visibility > (first.visibility[points] + MARGIN).clamp(min=VISIBLE_LOGIT)).nonzero()[:, 0]
    return first.replaced(points[better], second.select(better))


def distance_cost(network: FastNetwork, track: TrackState, pyramid: Pyramid) -> Tensor:
    """Each point's `cost`: high if another place on its own query frame, `pyramid`, would pass for it."""
    position = _best_candidate(network, track, pyramid, candidates(track, pyramid.features, track.xy, elsewhere=True))
    rival = network.locate(track, pyramid, only_frame(position), position, retry=True).estimate
    ambiguous = (rival.visibility > REDETECT_LOGIT) & ((rival.xy - track.xy).norm(dim=-1) > cell_size(1))
    return torch.where(ambiguous, AMBIGUOUS_LOGITS_PER_PIXEL, LOGITS_PER_PIXEL)


def _best_candidate(
    network: FastNetwork, track: TrackState, pyramid: Pyramid, positions: Tensor, penalties: Tensor | float = 0
) -> Tensor:
    best = (network.similarity(track, pyramid, only_frame(positions), positions) - penalties).argmax(1)
    return positions.take_along_dim(best[:, None, None], 1)[:, 0]


def candidates(track: TrackState, features: list[Tensor], guess: Tensor, elsewhere: bool = False) -> Tensor:
    """Positions [N,K,2] to try: the best matches in the whole frame, by the middle cell alone.

    The points are shared equally, and in order, among the frames of `features`. `elsewhere` avoids the guess.
    """
    positions = []
    for level, (cells, peaks) in enumerate(zip(features, PEAKS, strict=True)):
        cells = F.pad(cells, (0, 0, 0, -cells.shape[2] % TILE, 0, -cells.shape[1] % TILE))
        xy = from_cells(pixel_grid(*cells.shape[1:3], device=cells.device), level)
        cells, xy = (rearrange(grid, "... (h i) (w j) c -> ... (i j) (h w) c", i=TILE, j=TILE) for grid in (cells, xy))
        descriptors = (track.query_cells[:, level, MIDDLE] + track.recent_cells[:, level, MIDDLE]) / 2
        similarity = (descriptors.unflatten(0, (len(cells), -1)) @ cells.flatten(1, 2).mT).view(-1, *xy.shape[:2])
        distance = torch.cdist(guess, xy.mean(0), compute_mode="donot_use_mm_for_euclid_dist")
        scores = similarity.amax(1) - SIMILARITY_PER_LOGIT * LOGITS_PER_PIXEL * distance
        if elsewhere:
            scores -= 2 * (distance < TILE * cell_size(level))
        tiles = scores.topk(min(peaks, xy.shape[1])).indices
        within = similarity.take_along_dim(tiles[:, None], 2).argmax(1)
        positions.append(xy[within, tiles])
    return torch.cat(positions, 1)
