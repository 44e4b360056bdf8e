"""Searching the whole frame for a point, when the search round its guess has failed."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from counterflow.layers.sampling import pixel_grid
from counterflow.methods.fast.encoder import from_cells
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, Step, Trace
from counterflow.methods.fast.search import MIDDLE

SEEN_LOGIT = -0.7  # above this a point is reported as visible
DOUBT_LOGIT = 0.0  # below this it is worth a search
MARGIN = 1.0  # logits by which a new place must beat the first answer
LOGITS_PER_PIXEL = 0.005  # what distance from the guess costs a place
SIMILARITY_PER_PIXEL = 5e-4  # and what it costs a look-alike
PEAKS = (2, 2, 1)  # look-alikes taken from each level
TILE = 4  # one at most comes from each TILE x TILE cells


def is_doubtful(estimate: Estimate) -> Tensor:
    return estimate.seen < DOUBT_LOGIT


def recover(network: FastNetwork, trace: Trace, pyramid: Pyramid, guess: Tensor, first: Estimate) -> Estimate:
    """Glance at each candidate, finish the most promising, and keep it if it clearly beats `first`."""
    places = candidates(trace, pyramid.features, guess)
    count, rivals = places.shape[:2]
    frame = torch.zeros(count, dtype=torch.long, device=guess.device)

    def remoteness(xy: Tensor) -> Tensor:
        return LOGITS_PER_PIXEL * (xy.view(count, -1, 2) - guess[:, None]).norm(dim=-1)

    glance = network.begin(trace, pyramid, frame, places, retry=True)
    best = (glance.promise.view(count, rivals) - remoteness(glance.xy)).argmax(1)
    best += rivals * torch.arange(count, device=guess.device)
    chosen = Step(glance.level, *(part[best] for part in glance[1:]))
    second = network.finish(trace, pyramid, frame, chosen).estimate
    second = second._replace(seen=second.seen - remoteness(second.xy)[:, 0])
    better = (second.seen > first.seen + MARGIN) & (second.seen > SEEN_LOGIT)
    return Estimate(
        *(new.where(better.view(-1, *[1] * (new.ndim - 1)), old) for new, old in zip(second, first, strict=True))
    )


def candidates(trace: Trace, features: list[Tensor], guess: Tensor) -> Tensor:
    """Places [N,K,2] to try: the guess, then the best look-alikes in the whole frame.

    The points are shared equally, and in order, among the frames of `features`. The guess is a candidate
    because a coarse level can drag a small thing off with its background.
    """
    places = [guess[:, None]]
    for level, (cells, peaks) in enumerate(zip(features, PEAKS, strict=True)):
        cells = F.pad(cells, (0, 0, 0, -cells.shape[2] % TILE, 0, -cells.shape[1] % TILE))
        xy = from_cells(pixel_grid(*cells.shape[1:3], device=cells.device), level)
        cells, xy = (rearrange(grid, "... (h i) (w j) c -> ... (i j) (h w) c", i=TILE, j=TILE) for grid in (cells, xy))
        looks = (trace.query_cells[:, level, MIDDLE] + trace.recent_cells[:, level, MIDDLE]) / 2
        similarity = (looks.unflatten(0, (len(cells), -1)) @ cells.flatten(1, 2).mT).view(-1, *xy.shape[:2])
        distance = (guess[:, None] - xy.mean(0)).norm(dim=-1)
        tiles = (similarity.amax(1) - SIMILARITY_PER_PIXEL * distance).topk(min(peaks, xy.shape[1])).indices
        within = similarity.take_along_dim(tiles[:, None], 2).argmax(1)
        places.append(xy[within, tiles])
    return torch.cat(places, 1)
