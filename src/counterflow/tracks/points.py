"""Query points, and the anchors that their tracks must pass through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from counterflow.media.video import Video
from counterflow.tracks.dataframes import dataframe_queries, is_dataframe
from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_point_count


class Anchors(NamedTuple):
    """The A positions that tracks must pass through, sorted by point and then by frame."""

    point: np.ndarray  # int64 [A]
    frame: np.ndarray  # int64 [A]
    xy: np.ndarray  # float32 [A,2]


@dataclass(frozen=True)
class Points:
    """N named points. Each has at least one anchor; `frame` and `xy` are its earliest."""

    names: tuple[str, ...]
    anchors: Anchors

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def frame(self) -> np.ndarray:
        return self.anchors.frame[self._earliest]

    @cached_property
    def xy(self) -> np.ndarray:
        return self.anchors.xy[self._earliest]

    @property
    def _earliest(self) -> np.ndarray:
        return np.diff(self.anchors.point, prepend=-1) > 0


PointsLike = ArrayLike | Mapping[str, ArrayLike] | Points
SHAPES = "[N,2] as (x, y) or [N,3] as (frame, x, y)"


def as_points(
    points: PointsLike, names: Sequence[str] | None = None, first_frame: int = 0, video: Video | None = None
) -> Points:
    """From [N,2] (x, y) on `first_frame`, or [N,3] (frame, x, y), or such rows under each name, or a DataFrame.

    Rows of one name are anchors of one point. A row with no name is a point of its own, named by its number.
    """
    if isinstance(points, Points):
        return points
    if isinstance(points, Mapping):
        tables = [_with_frames(rows, first_frame) for rows in points.values()]
        names = [str(name) for name, rows in zip(points, tables, strict=True) for _ in rows]
        return as_points(np.concatenate([np.empty((0, 3)), *tables]), names)
    if is_dataframe(points):
        queries = dataframe_queries(points, first_frame, video)
        names, points = [name for name, _ in queries], [row for _, row in queries]
    table = _with_frames(points, first_frame)
    frame = table[:, 0]
    if (bad := (frame < 0) | (frame % 1 != 0) | (frame > 2**40)).any():
        raise InputError(f"point {bad.argmax()} is on frame {frame[bad][0]:g}: frames are whole numbers from 0")
    labels = [name or str(index) for index, name in enumerate(names or [""] * len(table))]
    if clash := {str(index) for index, name in enumerate(names or []) if not name} & set(names or []):
        raise InputError(f"a point with no name would be named {min(clash)!r}, like another: give it a name")
    numbers = {name: number for number, name in enumerate(dict.fromkeys(labels))}
    point = np.array([numbers[name] for name in labels])
    order = np.lexsort([frame, point])
    anchors = Anchors(point[order], frame[order].astype(np.int64), table[order, 1:].astype(np.float32))
    if (twice := (np.diff(anchors.point) == 0) & (np.diff(anchors.frame) == 0)).any():
        row = order[twice.argmax()]
        raise InputError(f"two rows named {labels[row]!r} are on frame {frame[row]:.0f}: a point has one place on each")
    return Points(tuple(numbers), anchors)


def as_positions(points: ArrayLike) -> np.ndarray:
    """float32 [N,2]."""
    if is_dataframe(points):
        rows = [row for _, row in dataframe_queries(points)]
        if len({frame for frame, _, _ in rows}) > 1:
            raise InputError("the DataFrame's points are on several frames, where those of one picture are needed")
        points = [(x, y) for _, x, y in rows]
    return _as_table(points, (2,), "[N,2] as (x, y)").astype(np.float32)


def check_inside(xy: np.ndarray, width: int, height: int) -> None:
    outside = ((xy < -0.5) | (xy > np.array([width, height]) - 0.5)).any(1)
    if outside.any():
        x, y = xy[outside][0]
        raise InputError(f"the point ({x:g}, {y:g}) is outside the {width}x{height} picture")


def _with_frames(points: ArrayLike, first_frame: int) -> np.ndarray:
    if is_dataframe(points):
        points = [row for _, row in dataframe_queries(points, first_frame)]
    table = _as_table(points, (2, 3), SHAPES)
    if len(table) == 0:
        raise InputError("there are no points to track")
    return table if table.shape[1] == 3 else np.insert(table, 0, first_frame, 1)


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
