"""The largest inputs that are accepted."""

import math
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from counterflow.utils.errors import InputError

Span = tuple[int, int | None]  # of frames: the first, and the one after the last

MIN_SIDE = 8
MAX_SIDE = 8192
MAX_POINTS = 100_000
MAX_POSITIONS = 500_000_000  # points x frames; the result takes 13 bytes for each
MAX_TABLE_MB = 50  # of points, sentences or a split; and of a subtitle file
MAX_FLOW_MB = 540  # a .flo of the largest picture
MAX_TRACKS_MB = 50_000
MAX_VIEWED_POINTS = 5_000
MAX_VIEWED_POSITIONS = 100_000_000
MAX_UNSHUFFLED = 500
MAX_EXAMPLES = 50_000  # labelled clips, all of which are held in memory at a small size


def check_picture_size(width: float, height: float, name: str) -> None:
    if not (MIN_SIDE <= width <= MAX_SIDE and MIN_SIDE <= height <= MAX_SIDE):
        raise InputError(f"{name} is {width}x{height} pixels: each side must be from {MIN_SIDE} to {MAX_SIDE}")


def check_point_count(points: int, frames: int = 1) -> None:
    if points > MAX_POINTS:
        raise InputError(f"{points:,} points are too many: the limit is {MAX_POINTS:,}")
    if points * frames > MAX_POSITIONS:
        raise InputError(f"{points:,} points on {frames:,} frames pass the limit of {MAX_POSITIONS:,} positions")


def check_file_size(path: Path, most_mb: int) -> None:
    if path.stat().st_size > most_mb * 10**6:
        raise InputError(f"{path} is over the limit of {most_mb:,} MB for such a file")


def check_rate(fps: float | None) -> None:
    if fps is not None and not (isinstance(fps, Real) and 0 < fps < math.inf):
        raise InputError(f"fps must be a number above 0, not {fps!r}")


def check_span(frames: Any) -> Span:
    match frames:
        case (Integral() | None as start, Integral() | None as stop) if not isinstance(frames, range):
            first, end = int(start or 0), None if stop is None else int(stop)
            if first >= 0 and (end is None or end > first):
                return first, end
    raise InputError(f"frames must be a start and a stop, whole numbers that rise from 0 or more, not {frames!r}")
