"""Our own two formats for tracks, CSV and npz, which load back whole."""

import tokenize
import zipfile
import zlib
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.tracks.columns import read_flag
from counterflow.tracks.points import Points, as_points
from counterflow.tracks.raster import Raster
from counterflow.tracks.track_data import TrackData
from counterflow.utils.errors import InputError
from counterflow.utils.files import write_arrays
from counterflow.utils.limits import MAX_POSITIONS, MAX_TRACKS_MB, check_picture_size, check_point_count
from counterflow.utils.tables import Line, Table, as_cells, as_text, from_text, open_table, write_table

FORMAT_VERSION = 1
COLUMNS = ("frame", "time", "name", "x", "y", "visible", "error", "query")
NUMBERS = ("frame", "time", "x", "y", "error", "visible", "query")
SIZE = ("width", "height")
RASTER = tuple(f"raster_{field}" for field in Raster._fields)
DAMAGE = (EOFError, LookupError, MemoryError, OSError, RuntimeError, SyntaxError, TypeError, ValueError)


def video_columns(tracks: TrackData) -> dict[str, int]:
    """The last columns, which are the same in every row. Most videos need only their size."""
    columns = dict(zip(SIZE, tracks.size or (), strict=False))
    columns |= zip(RASTER, map(int, tracks.raster or ()), strict=False)
    if tracks.has_clock and tracks.mean_rate() == 1:  # the times would pass for frame numbers
        columns["clock"] = 1
    return columns


def write_csv(path: Path, tracks: TrackData) -> None:
    constants = dict.fromkeys(SIZE, "") | video_columns(tracks)

    def rows() -> Iterator[Sequence[Any]]:
        yield *COLUMNS, *constants
        names, anchored = [as_text(name) for name in tracks.points.names], tracks.anchored()
        for frame, time in enumerate(tracks.time.tolist()):
            x, y, error = as_cells(np.column_stack([tracks.xy[frame], tracks.error[frame]]).T)
            flags = (flag[frame].view(np.uint8).tolist() for flag in (tracks.visible, anchored))
            for name, *values, visible, query in zip(names, x, y, error, *flags, strict=True):
                yield frame, time, name, *values[:2], visible, values[2], query, *constants.values()

    write_table(path, rows())


def write_npz(path: Path, tracks: TrackData) -> None:
    points = tracks.points
    write_arrays(
        path,
        format_version=FORMAT_VERSION,
        xy=tracks.xy,
        visible=tracks.visible,
        error=tracks.error,
        time=tracks.time,
        names=np.array(points.names),
        query_frame=points.frame,
        anchors=np.column_stack([points.anchors.frame, points.anchors.point]),
        size=np.array(tracks.size or (), np.int64),
        raster=np.array(tracks.raster or (), np.int64),
        clock=tracks.has_clock,
    )


def read_csv(path: Path) -> TrackData:
    """Rows may be in any order, and some may be missing. So may the columns that describe the video."""
    names, numbers, first = dict[str, int](), array("d"), None
    wanted = f"{', '.join(COLUMNS)}: only our own CSV loads back"
    with open_table(path, set(COLUMNS).issubset, wanted, MAX_TRACKS_MB) as table:
        at = {name: column for name in (*COLUMNS, "width") if (column := table.column(name)) is not None}
        for line, row in table.rows():
            try:
                numbers.extend([float(row[at[name]] or "nan") for name in NUMBERS])
            except ValueError:  # decimal commas, or the True and False of pandas and spreadsheets
                numbers.extend([table.number(row[at[name]] or "nan", line, name) for name in NUMBERS[:-2]])
                numbers.extend([read_flag(table, row[at[name]] or "0", line, name) for name in NUMBERS[-2:]])
            numbers.append(names.setdefault(row[at["name"]], len(names)))
            if not first and "width" in at and row[at["width"]]:
                first = line, row
    frame, time, x, y, error, visible, query, point = np.frombuffer(numbers).reshape(-1, len(NUMBERS) + 1).T
    if not names or not ((frame >= 0) & (frame < MAX_POSITIONS) & (frame == np.floor(frame))).all():
        raise InputError(f"{path} must have rows, each with a frame that is a whole number from 0")
    shape, place = (int(frame.max()) + 1, len(names)), (frame.astype(int), point.astype(int))
    check_point_count(*shape[::-1])
    if len(np.unique(np.ravel_multi_index(place, shape))) < len(frame):
        raise InputError(f"{path} has two rows for one point on one frame")
    xy, errors = np.full((*shape, 2), np.nan, np.float32), np.full(shape, np.nan, np.float32)
    flags, times = np.zeros(shape, bool), np.full(shape[0], np.nan)
    with np.errstate(over="ignore"):
        xy[place], errors[place] = np.column_stack([x, y]), error
    flags[place], times[place[0]] = visible == 1, time
    points = _points(path, [from_text(name) for name in names], np.column_stack(place)[query == 1], xy)
    size, raster, clock = (_constants(table, first, group) for group in (SIZE, RASTER, ["clock"]))
    return TrackData(xy, flags, errors, times, points, _size(path, size), _raster(path, raster), clock == [1])


def read_npz(path: Path) -> TrackData:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 14 * MAX_POSITIONS:
                raise InputError(f"{path} passes the limit of {MAX_POSITIONS:,} positions")
        with np.load(path) as saved:
            if saved["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer counterflow: upgrade to open it")
            names, time = [str(name) for name in saved["names"]], saved["time"].astype(np.float64).reshape(-1)
            shape = len(time), len(names)
            forms = {"xy": (np.float32, (*shape, 2)), "visible": (bool, shape), "error": (np.float32, shape)}
            fields = {name: saved[name].astype(kind, copy=False).reshape(form) for name, (kind, form) in forms.items()}
            anchors = (
                saved["anchors"] if "anchors" in saved else np.column_stack([saved["query_frame"], range(len(names))])
            )
            return TrackData(
                **fields,
                time=time,
                points=_points(path, names, anchors, fields["xy"]),
                size=_size(path, saved["size"].tolist()),
                raster=_raster(path, list(saved.get("raster", ()))),
                has_clock=bool(saved.get("clock", False)),
            )
    except (InputError, FileNotFoundError):
        raise
    except (zipfile.BadZipFile, zlib.error, tokenize.TokenError, *DAMAGE) as error:
        raise InputError(f"{path} is damaged, or holds no counterflow tracks") from error


def _constants(table: Table, first: Line | None, names: Sequence[str]) -> list[float]:
    """The numbers in a group of optional columns, or none if any is missing."""
    line, row = first or (0, [])
    cells = {name: row[at] for name in names if row and (at := table.column(name)) is not None and row[at]}
    return [table.number(cell, line, name) for name, cell in cells.items()] if len(cells) == len(names) else []


def _size(path: Path, numbers: Sequence[float]) -> tuple[int, int] | None:
    if not numbers:
        return None
    width, height = numbers
    check_picture_size(width, height, f"the video of {path}")
    return round(width), round(height)


def _raster(path: Path, numbers: Sequence[float]) -> Raster | None:
    size = _size(path, numbers[:2])
    return size and Raster(*size, *map(bool, numbers[2:]))


def _points(path: Path, names: list[str], anchors: np.ndarray, xy: np.ndarray) -> Points:
    frame, point = anchors[np.lexsort(anchors.T)].T
    if missing := set(range(len(names))) - set(point.tolist()):
        raise InputError(f"{path} has no row in which {names[min(missing)]!r} is the query")
    return as_points(np.column_stack([frame, xy[frame, point]]), [names[number] for number in point])
