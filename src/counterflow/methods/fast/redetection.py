"""Searching the whole frame for a point, when the search round its guess has failed."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from counterflow.layers.sampling import pixel_grid
from counterflow.methods.fast.encoder import from_cells
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, Trace
from counterflow.methods.fast.search import MIDDLE

SEEN_LOGIT = -0.7  # above this a point is reported as visible
DOUBT_LOGIT = 0.0  # below this it is worth a search
HOPE_LOGIT = -3.0  # a glance that promises less is not followed up
MARGIN = 1.0  # logits by which a new place must beat the first answer
LOGITS_PER_PIXEL = 0.005  # what distance from the guess costs a place
SIMILARITY_PER_PIXEL = 5e-4  # and what it costs a look-alike
PEAKS = (2, 2, 1)  # look-alikes taken from each level
TILE = 4  # one at most comes from each TILE x TILE cells


def recover(network: FastNetwork, trace: Trace, pyramid: Pyramid, guess: Tensor, first: Estimate) -> Estimate:
    """Try each point at its likeliest look-alike, and keep what is found there if it clearly beats `first`."""
    frame = torch.zeros(len(guess), dtype=torch.long, device=guess.device)
    places = candidates(trace, pyramid.features, guess)
    distances = (places - guess[:, None]).norm(dim=-1)
    likeliest = (network.resemblance(trace, pyramid, frame, places) - SIMILARITY_PER_PIXEL * distances).argmax(1)
    place = places.take_along_dim(likeliest[:, None, None], 1)[:, 0]
    glance = network.approach(trace, pyramid, frame, place, retry=True)[-1]
    hopeful = (glance.promise - LOGITS_PER_PIXEL * (glance.xy - guess).norm(dim=-1) > HOPE_LOGIT).nonzero()[:, 0]
    if not len(hopeful):
        return first

    trace, frame = trace.select(hopeful), frame[hopeful]
    near = network.close_in(trace, pyramid, frame, glance.xy[hopeful], glance.state[hopeful])
    second, _ = network.settle(trace, pyramid, frame, near.xy, near.state, retry=True)
    second = second._replace(seen=second.seen - LOGITS_PER_PIXEL * (second.xy - guess[hopeful]).norm(dim=-1))
    better = ((second.seen > first.seen[hopeful] + MARGIN) & (second.seen > SEEN_LOGIT)).nonzero()[:, 0]
    return first.replaced(hopeful[better], second.select(better))


def candidates(trace: Trace, features: list[Tensor], guess: Tensor) -> Tensor:
    """Places [N,K,2] to try: the best look-alikes in the whole frame, by the middle cell alone.

    The points are shared equally, and in order, among the frames of `features`.
    """
    places = []
    for level, (cells, peaks) in enumerate(zip(features, PEAKS, strict=True)):
        cells = F.pad(cells, (0, 0, 0, -cells.shape[2] % TILE, 0, -cells.shape[1] % TILE))
        xy = from_cells(pixel_grid(*cells.shape[1:3], device=cells.device), level)
        cells, xy = (rearrange(grid, "... (h i) (w j) c -> ... (i j) (h w) c", i=TILE, j=TILE) for grid in (cells, xy))
        looks = (trace.query_cells[:, level, MIDDLE] + trace.recent_cells[:, level, MIDDLE]) / 2
        similarity = (looks.unflatten(0, (len(cells), -1)) @ cells.flatten(1, 2).mT).view(-1, *xy.shape[:2])
        distance = torch.cdist(guess, xy.mean(0), compute_mode="donot_use_mm_for_euclid_dist")
        tiles = (similarity.amax(1) - SIMILARITY_PER_PIXEL * distance).topk(min(peaks, xy.shape[1])).indices
        within = similarity.take_along_dim(tiles[:, None], 2).argmax(1)
        places.append(xy[within, tiles])
    return torch.cat(places, 1)
