"""A track in legs: one each way from every anchor, and the joining of the two that run between anchors."""

import copy
from typing import NamedTuple

import numpy as np

from counterflow.tracks.points import Anchors
from counterflow.tracks.results import Matches

AGREEMENT = 0.01  # of the picture's diagonal


class Legs(NamedTuple):
    """L stretches of tracking. Each starts at an anchor, and its last frame is `stop`."""

    key: np.ndarray  # [L], the caller's own
    start: np.ndarray
    stop: np.ndarray
    xy: np.ndarray  # [L,2]

    def where(self, chosen: np.ndarray) -> "Legs":
        return Legs(*(part[chosen] for part in self))

    def joined(self, other: "Legs") -> "Legs":
        return Legs(*map(np.concatenate, zip(self, other, strict=True)))


def plan_legs(anchors: Anchors, first: int | None, last: int) -> tuple[Legs, Legs]:
    """From each anchor on to its point's next or to frame `last`; and back to the one before, or to any `first`."""
    numbers, follows = np.arange(len(anchors.point)), np.diff(anchors.point, prepend=-1) == 0
    onward = np.where(np.roll(follows, -1), np.roll(anchors.frame, -1), last)
    back = np.where(follows, np.roll(anchors.frame, 1), anchors.frame if first is None else first)
    return Legs(numbers, anchors.frame, onward, anchors.xy), Legs(numbers, anchors.frame, back, anchors.xy)


def stitch(ahead: Matches, behind: Matches, end: np.ndarray, diagonal: float) -> Matches:
    """One track, from two along the same T frames. It starts where `ahead` does, and finishes at `end`.

    It changes over where the two agree best, and their gap there is shared out along the stretch, so that drift is
    taken up evenly. If they never agree, it changes over wherever that leaves the fewest frames hidden.
    """
    behind = copy.deepcopy(behind)
    behind.put(-1, Matches.exact(end))
    time, gaps = np.arange(len(ahead.xy)), behind.xy - ahead.xy
    share, off_centre = time / time[-1], 1e-4 * np.abs(time / time[-1] - 0.5)
    distance = np.where(ahead.visible & behind.visible, np.hypot(*gaps.T), np.inf)
    if distance.min() <= AGREEMENT * diagonal:
        change = (distance + off_centre).argmin()
        gap = gaps[change]
    else:
        cost, cost_behind = (2 * np.isnan(leg.xy[:, 0]) + ~leg.visible for leg in (ahead, behind))
        change, gap = (np.cumsum(cost - cost_behind) + off_centre).argmin(), np.zeros(2)
    first = time <= min(change, time[-1] - 1)
    xy = np.where(first[:, None], ahead.xy + share[:, None] * gap, behind.xy - (1 - share[:, None]) * gap)
    visible, error = np.where(first, ahead.visible, behind.visible), np.where(first, ahead.error, behind.error)
    return Matches(xy.astype(np.float32), visible, error)
