"""Choosing points for a user: on a grid, or where the picture has corners."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from PIL import Image

from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_point_count

WORKING_AREA = 2_100_000  # corners are sought in a picture of at most this many pixels
WINDOW = 5
WEAKEST = 0.002  # of the strongest corner


def grid(side: int, width: int, height: int, mask: ArrayLike | None = None) -> np.ndarray:
    """The centres [N,2] of `side` x `side` equal cells, x running fastest, where `mask` [H,W] is not 0."""
    if side < 1:
        raise InputError(f"a grid needs at least 1 point a side, not {side}")
    check_point_count(side * side)
    centres = (np.arange(side) + 0.5) / side
    xy = np.stack(np.meshgrid(centres * width, centres * height), -1).reshape(-1, 2)
    xy = xy[_as_mask(mask, width, height)[xy[:, 1].astype(int), xy[:, 0].astype(int)]]
    if len(xy) == 0:
        raise InputError("no point of the grid falls on the mask: use a finer grid")
    return xy - 0.5


def good_points(rgb: np.ndarray, count: int, mask: ArrayLike | None = None) -> np.ndarray:
    """Up to `count` corners [N,2] (Shi and Tomasi, 1994), the strongest first, spread over the picture or `mask`."""
    if count < 1:
        raise InputError(f"at least 1 point must be chosen, not {count}")
    check_point_count(count)
    height, width = rgb.shape[:2]
    allowed = _as_mask(mask, width, height)
    shrink = math.ceil(math.sqrt(height * width / WORKING_AREA))
    strength = _cornerness(np.asarray(Image.fromarray(rgb).convert("F").reduce(shrink)))
    allowed = allowed[::shrink, ::shrink]
    strength = np.where(allowed, strength, 0)
    peaks = (strength == _over_window(strength, np.max)) & (strength > WEAKEST * strength.max())
    ys, xs = np.nonzero(peaks)
    spacing, chosen = max(2, round(0.5 * math.sqrt(allowed.sum() / count))), list[tuple[int, int]]()
    for at in np.argsort(-strength[peaks], kind="stable"):
        x, y = int(xs[at]), int(ys[at])
        if peaks[y, x] and len(chosen) < count:
            chosen.append((x, y))
            peaks[max(y - spacing, 0) : y + spacing + 1, max(x - spacing, 0) : x + spacing + 1] = False
    if not chosen:
        raise InputError(f"found no corner to follow: the picture is plain{' under the mask' * (mask is not None)}")
    return np.array(chosen, np.float64) * shrink


def _cornerness(grey: np.ndarray) -> np.ndarray:
    """The smaller eigenvalue of each window's gradients. It is 0 near the border."""
    dy, dx = np.gradient(grey)
    xx, xy, yy = (_over_window(product, np.sum) for product in (dx * dx, dx * dy, dy * dy))
    strength = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    strength[:3] = strength[-3:] = strength[:, :3] = strength[:, -3:] = 0
    return strength


def _over_window(values: np.ndarray, combine: Callable[..., np.ndarray]) -> np.ndarray:
    values = np.pad(values, WINDOW // 2)
    for axis in (0, 1):
        values = combine(list(np.moveaxis(sliding_window_view(values, WINDOW, axis), -1, 0)), axis=0)
    return values


def _as_mask(mask: ArrayLike | None, width: int, height: int) -> np.ndarray:
    if mask is None:
        return np.broadcast_to(True, (height, width))
    mask = np.asarray(mask)
    if mask.ndim != 2:
        raise InputError(f"a mask must be an array [H,W], not shape {list(mask.shape)}")
    if mask.shape != (height, width):
        raise InputError(f"the mask is {mask.shape[1]}x{mask.shape[0]}, but the video is {width}x{height}")
    return mask != 0
