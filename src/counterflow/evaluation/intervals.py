"""How far a mean over a test set can be trusted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000
MIN_ITEMS = 5  # items, for a bootstrap to mean anything
Z = 1.96


class Interval(NamedTuple):
    """A mean, and its 95% interval."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        if np.isnan(self.low):
            return f"{self.mean:{spec}} (too few to say)"
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def mean_interval(values: ArrayLike) -> Interval:
    """By bootstrap. Each of `values` must come from an independent item, such as a video."""
    items, rng = np.asarray(values, np.float64), np.random.default_rng(0)
    if len(items) < MIN_ITEMS:
        return Interval(float(items.mean()) if len(items) else np.nan, np.nan, np.nan)
    means = [rng.choice(items, len(items)).mean() for _ in range(RESAMPLES)]
    return Interval(float(items.mean()), *np.percentile(means, [2.5, 97.5]).tolist())


def percent_interval(hits: int, tries: int) -> Interval:
    """Wilson's, which stays wide when a few tries all agree."""
    if not tries:
        return Interval(np.nan, np.nan, np.nan)
    middle, reach = hits + Z**2 / 2, Z * (hits * (tries - hits) / tries + Z**2 / 4) ** 0.5
    return Interval(100 * hits / tries, *(100 * (middle + sign * reach) / (tries + Z**2) for sign in (-1, 1)))
