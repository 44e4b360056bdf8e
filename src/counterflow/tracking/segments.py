"""A track in segments: one each way from every anchor, and the joining of the two that run between anchors."""

import copy
from typing import NamedTuple

import numpy as np

from counterflow.tracks.points import Anchors
from counterflow.tracks.results import Matches

AGREEMENT = 0.01  # of the picture's diagonal


class Segments(NamedTuple):
    """L segments of tracks. Each starts at an anchor, and its last frame is `stop`."""

    key: np.ndarray  # [L], the caller's own
    start: np.ndarray
    stop: np.ndarray
    xy: np.ndarray  # [L,2]

    def where(self, chosen: np.ndarray) -> "Segments":
        return Segments(*(part[chosen] for part in self))

    def joined(self, other: "Segments") -> "Segments":
        return Segments(*map(np.concatenate, zip(self, other, strict=True)))


def plan_segments(anchors: Anchors, first: int | None, last: int) -> tuple[Segments, Segments]:
    """From each anchor on to its point's next or to frame `last`; and back to the one before, or to any `first`."""
    numbers, follows = np.arange(len(anchors.point)), np.diff(anchors.point, prepend=-1) == 0
    forward = np.where(np.roll(follows, -1), np.roll(anchors.frame, -1), last)
    back = np.where(follows, np.roll(anchors.frame, 1), anchors.frame if first is None else first)
    return Segments(numbers, anchors.frame, forward, anchors.xy), Segments(numbers, anchors.frame, back, anchors.xy)


def stitch(forward: Matches, backward: Matches, end: np.ndarray, diagonal: float) -> Matches:
    """One track, from two along the same T frames. It starts where `forward` does, and finishes at `end`.

    It changes over where the two agree best, and their gap there is shared out along the stretch, so that drift is
    taken up evenly. If they never agree, it changes over wherever that leaves the fewest frames hidden.
    Where they agree, either one vouches for the position; where they disagree, its error grows.
    """
    backward = copy.deepcopy(backward)
    backward.put(-1, Matches.exact(end))
    time, gaps = np.arange(len(forward.xy)), backward.xy - forward.xy
    share, off_centre = time / time[-1], 1e-4 * np.abs(time / time[-1] - 0.5)
    apart = np.hypot(*gaps.T)
    distance = np.where(forward.visible & backward.visible, apart, np.inf)
    if meet := distance.min() <= AGREEMENT * diagonal:
        change = (distance + off_centre).argmin()
        gap = gaps[change]
    else:
        cost, backward_cost = (2 * np.isnan(segment.xy[:, 0]) + ~segment.visible for segment in (forward, backward))
        change, gap = (np.cumsum(cost - backward_cost) + off_centre).argmin(), np.zeros(2)
    first = time <= min(change, time[-1] - 1)
    xy = np.where(first[:, None], forward.xy + share[:, None] * gap, backward.xy - (1 - share[:, None]) * gap)
    used, unused = (_choose(chosen, forward, backward) for chosen in (first, ~first))
    agree = apart <= AGREEMENT * diagonal
    error = np.where(agree, np.fmin(used.error, unused.error), used.error)
    # Where the other direction shows the point elsewhere, it is right with a chance that goes by inverse variance.
    doubt = apart * used.error**2 / (used.error**2 + unused.error**2 + 1e-12)
    # Where it does not, a direction that ends in sight and off its mark went wrong at some unknown time.
    misses = (apart[-1] * forward.visible[-1] * share, apart[0] * backward.visible[0] * (1 - share))
    error = np.fmax(error, np.where(unused.visible, doubt, np.where(first, *misses) * (not meet)))
    return Matches(xy.astype(np.float32), used.visible | (unused.visible & agree), error.astype(np.float32))


def _choose(first: np.ndarray, forward: Matches, backward: Matches) -> Matches:
    return Matches(*(np.where(first, one.T, other.T).T for one, other in zip(forward, backward, strict=True)))
