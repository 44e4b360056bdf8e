"""Re-detection: searching the whole frame for a point, when the local search has failed."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from counterflow.layers.sampling import pixel_grid
from counterflow.methods.fast.encoder import from_cells
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, TrackState
from counterflow.methods.fast.search import MIDDLE

VISIBLE_LOGIT = -0.7  # above this a point is reported as visible
REDETECT_LOGIT = 0.0  # below this it is worth a search
MIN_CONFIDENCE = -3.0  # a less confident coarse search is not refined
MARGIN = 1.0  # logits by which a new position must beat the first answer
LOGITS_PER_PIXEL = 0.005  # what distance from the guess costs a position
SIMILARITY_PER_PIXEL = 5e-4  # and what it costs a candidate
PEAKS = (2, 2, 1)  # candidates taken from each level
TILE = 4  # one at most comes from each TILE x TILE cells


def redetect(network: FastNetwork, track: TrackState, pyramid: Pyramid, guess: Tensor, first: Estimate) -> Estimate:
    """Try each point at its best candidate, and keep what is found there if it clearly beats `first`."""
    frame = torch.zeros(len(guess), dtype=torch.long, device=guess.device)
    positions = candidates(track, pyramid.features, guess)
    distances = (positions - guess[:, None]).norm(dim=-1)
    best = (network.similarity(track, pyramid, frame, positions) - SIMILARITY_PER_PIXEL * distances).argmax(1)
    position = positions.take_along_dim(best[:, None, None], 1)[:, 0]
    coarse = network.search_coarse(track, pyramid, frame, position, retry=True)[-1]
    confident = (coarse.confidence - LOGITS_PER_PIXEL * (coarse.xy - guess).norm(dim=-1) > MIN_CONFIDENCE).nonzero()[
        :, 0
    ]
    if not len(confident):
        return first

    track, frame = track.select(confident), frame[confident]
    near = network.search_fine(track, pyramid, frame, coarse.xy[confident], coarse.state[confident])
    second, _ = network.refine(track, pyramid, frame, near.xy, near.state, retry=True)
    second = second._replace(
        visibility=second.visibility - LOGITS_PER_PIXEL * (second.xy - guess[confident]).norm(dim=-1)
    )
    better = (second.visibility > (first.visibility[confident] + MARGIN).clamp(min=VISIBLE_LOGIT)).nonzero()[:, 0]
    return first.replaced(confident[better], second.select(better))


def candidates(track: TrackState, features: list[Tensor], guess: Tensor) -> Tensor:
    """Positions [N,K,2] to try: the best matches in the whole frame, by the middle cell alone.

    The points are shared equally, and in order, among the frames of `features`.
    """
    positions = []
    for level, (cells, peaks) in enumerate(zip(features, PEAKS, strict=True)):
        cells = F.pad(cells, (0, 0, 0, -cells.shape[2] % TILE, 0, -cells.shape[1] % TILE))
        xy = from_cells(pixel_grid(*cells.shape[1:3], device=cells.device), level)
        cells, xy = (rearrange(grid, "... (h i) (w j) c -> ... (i j) (h w) c", i=TILE, j=TILE) for grid in (cells, xy))
        descriptors = (track.query_cells[:, level, MIDDLE] + track.recent_cells[:, level, MIDDLE]) / 2
        similarity = (descriptors.unflatten(0, (len(cells), -1)) @ cells.flatten(1, 2).mT).view(-1, *xy.shape[:2])
        distance = torch.cdist(guess, xy.mean(0), compute_mode="donot_use_mm_for_euclid_dist")
        tiles = (similarity.amax(1) - SIMILARITY_PER_PIXEL * distance).topk(min(peaks, xy.shape[1])).indices
        within = similarity.take_along_dim(tiles[:, None], 2).argmax(1)
        positions.append(xy[within, tiles])
    return torch.cat(positions, 1)
