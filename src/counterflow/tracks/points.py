"""The points that a user asks about."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from counterflow.errors import InputError
from counterflow.limits import check_point_count


@dataclass(frozen=True)
class Points:
    frame: np.ndarray  # int64 [N]
    xy: np.ndarray  # float32 [N,2]
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.xy)


def as_points(points: ArrayLike | Points, names: Sequence[str] | None = None) -> Points:
    """From [N,2] (x, y) on frame 0, or [N,3] (frame, x, y). A point with no name gets its number."""
    if isinstance(points, Points):
        return points
    table = _as_table(points, (2, 3), "[N,2] as (x, y) or [N,3] as (frame, x, y)")
    if len(table) == 0:
        raise InputError("there are no points to track")
    frame = table[:, 0] if table.shape[1] == 3 else np.zeros(len(table))
    if (bad := (frame < 0) | (frame % 1 != 0) | (frame > 2**40)).any():
        raise InputError(f"point {bad.argmax()} is on frame {frame[bad][0]:g}: frames are whole numbers from 0")
    labels = tuple(name or str(index) for index, name in enumerate(names or [""] * len(table)))
    name, uses = Counter(labels).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{uses} points are named {name!r}: each needs a name of its own")
    return Points(frame.astype(np.int64), table[:, -2:].astype(np.float32), labels)


def as_positions(points: ArrayLike) -> np.ndarray:
    """float32 [N,2]."""
    return _as_table(points, (2,), "[N,2] as (x, y)").astype(np.float32)


def check_inside(xy: np.ndarray, width: int, height: int) -> None:
    outside = ((xy < -0.5) | (xy > np.array([width, height]) - 0.5)).any(1)
    if outside.any():
        x, y = xy[outside][0]
        raise InputError(f"the point ({x:g}, {y:g}) is outside the {width}x{height} picture")


def grid(side: int, width: int, height: int, mask: np.ndarray | None = None) -> np.ndarray:
    """The centres [N,2] of `side` x `side` equal cells, x running fastest, where `mask` [H,W] is not 0."""
    if side < 1:
        raise InputError(f"a grid needs at least 1 point a side, not {side}")
    check_point_count(side * side)
    centres = (np.arange(side) + 0.5) / side
    xy = np.stack(np.meshgrid(centres * width, centres * height), -1).reshape(-1, 2)
    if mask is not None:
        mask = np.asarray(mask)
        if mask.ndim != 2:
            raise InputError(f"a mask must be an array [H,W], not shape {list(mask.shape)}")
        if mask.shape != (height, width):
            raise InputError(f"the mask is {mask.shape[1]}x{mask.shape[0]}, but the video is {width}x{height}")
        xy = xy[mask[xy[:, 1].astype(int), xy[:, 0].astype(int)] != 0]
        if len(xy) == 0:
            raise InputError("no point of the grid falls on the mask: use a finer grid")
    return xy - 0.5


def _as_table(points: ArrayLike, widths: tuple[int, ...], expected: str) -> np.ndarray:
    try:
        table = np.asarray(points, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"points must be numbers shaped {expected} ({error})") from error
    if table.size == 0:
        return table.reshape(0, 2)
    table = np.atleast_2d(table)
    if table.ndim != 2 or table.shape[1] not in widths:
        raise InputError(f"points must be shaped {expected}, not {list(table.shape)}")
    check_point_count(len(table))
    if (bad := ~(np.abs(table) < 1e30).all(1)).any():
        raise InputError(f"point {bad.argmax()} is not finite: {table[bad][0].tolist()}")
    return table
