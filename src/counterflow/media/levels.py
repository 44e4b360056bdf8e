"""Black and white levels: which values of a deep picture become 0 and 255."""

import math
from collections.abc import Iterable

import numpy as np

Levels = tuple[float, float]

SAMPLED_FRAMES = 16
SAMPLED_VALUES = 2**18  # of each picture
LEAST_CONTRAST = 1 / 4  # the share of 0 to 255 that the dimmest frame of a clip is given
LARGEST_GLINT = 0.05  # as a share of the picture


def sampled_frames(count: int) -> list[int]:
    """The frames of a clip on which its levels are measured."""
    return np.unique(np.linspace(0, count - 1, SAMPLED_FRAMES).astype(int)).tolist()


def measure_levels(pictures: Iterable[np.ndarray]) -> Levels:
    """One pair for a whole clip. Cameras fill 10 or 12 of a file's 16 bits, so the type's range would be too wide."""
    low, high, floating = math.inf, -math.inf, False
    for picture in pictures:
        darkest, brightest = _value_range(picture)
        low, high, floating = min(low, darkest), max(high, brightest), picture.dtype.kind == "f"
    if floating and low >= 0 and 0.5 < high <= 1:
        return 0.0, 1.0
    return (low, high) if high > low else (0.0, 255.0)


def fit_levels(levels: Levels, picture: np.ndarray) -> Levels:
    """A clip's levels, moved no more than it takes for this picture neither to saturate nor to be flat.

    They depend on no other frame, so a frame has the same pixels however it is reached.
    """
    low, high = _value_range(picture)
    if high <= low:
        return levels
    below, above = max(low - levels[0], 0), max(levels[1] - high, 0)
    allowed = (high - low) * (1 / LEAST_CONTRAST - 1)
    kept = allowed / max(below + above, allowed)
    return low - kept * below, high + kept * above


def _value_range(picture: np.ndarray) -> Levels:
    """The darkest and brightest values of [H,W] or [H,W,C], but for glints and dead pixels."""
    stride = math.ceil(math.sqrt(picture.size / SAMPLED_VALUES)) or 1
    grid = np.atleast_3d(picture)[::stride, ::stride, :3].astype(np.float64)
    grid[np.isinf(grid)] = np.nan
    values = _sorted(grid)
    if not len(values):
        return math.inf, -math.inf

    # A sensor saturates just below a power of two. In a mask, that value is all there is to see.
    ceiling = 0.999 * 2 ** math.ceil(math.log2(max(values[-1], 1024)))
    unsaturated = values[: np.searchsorted(values, ceiling)]
    if len(unsaturated) and unsaturated[0] < unsaturated[-1]:
        values = unsaturated

    # Specks far outside a textured scene are outliers. On a background of mere noise they are the subject.
    noise = _typical_step(grid, 1)
    if np.ptp(_trimmed_range(values, 0.25)) > 2 * noise:
        if _typical_step(grid, 8) > 1.5 * noise:  # detail, and not just uneven light behind cells
            values = _without_glints(grid, values)
        low, high = _trimmed_range(values, 0.005)
        values = values[(values >= low - 2 * (high - low)) & (values <= high + 2 * (high - low))]
    return _trimmed_range(values, 0.0001)


def _typical_step(grid: np.ndarray, distance: int) -> float:
    """The median difference between pixels this far apart, or else the least above 0."""
    steps = _sorted(np.abs(grid[::4, distance:] - grid[::4, :-distance]))
    at = max(len(steps) // 2, int(np.searchsorted(steps, 0, "right")))
    return float(steps[at]) if at < len(steps) else math.nan


def _without_glints(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sorted `values` of `grid`, less patches far brighter than the scene, and their soft edges."""
    low, high = _trimmed_range(values, LARGEST_GLINT)
    glint, bright = grid > high + 4 * (high - low), grid > high
    if not glint.any():
        return values
    for _ in range(max(grid.shape) // 16):
        near = np.pad(glint, ((1, 1), (1, 1), (0, 0)))
        glint |= bright & (near[:-2, 1:-1] | near[2:, 1:-1] | near[1:-1, :-2] | near[1:-1, 2:])
    return np.sort(grid[~glint & (grid <= values[-1])])


def _sorted(values: np.ndarray) -> np.ndarray:
    return np.sort(values[~np.isnan(values)])


def _trimmed_range(ordered: np.ndarray, share: float) -> Levels:
    cut = int(share * len(ordered))
    return float(ordered[cut]), float(ordered[-1 - cut])
