"""How far a mean over a test set can be trusted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000


class Interval(NamedTuple):
    """A mean, and its 95% bootstrap interval."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def mean_interval(values: ArrayLike) -> Interval:
    """Each of `values` must come from an independent item, such as a video."""
    items, dice = np.asarray(values, np.float64), np.random.default_rng(0)
    if not len(items):
        return Interval(np.nan, np.nan, np.nan)
    means = [dice.choice(items, len(items)).mean() for _ in range(RESAMPLES)]
    return Interval(float(items.mean()), *np.percentile(means, [2.5, 97.5]).tolist())
