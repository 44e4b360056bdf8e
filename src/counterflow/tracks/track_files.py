"""Our own two formats for tracks, CSV and npz, which load back whole."""

import tokenize
import zipfile
import zlib
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from counterflow.tracks.points import Points, as_points
from counterflow.utils.errors import InputError
from counterflow.utils.files import write_arrays
from counterflow.utils.limits import MAX_POSITIONS, MAX_TRACKS_MB, check_picture_size, check_point_count
from counterflow.utils.tables import as_cells, as_text, from_text, open_table, write_table

if TYPE_CHECKING:
    from counterflow.tracks.results import Tracks

FORMAT_VERSION = 1
COLUMNS = ("frame", "time", "name", "x", "y", "visible", "error", "query", "width", "height")
NUMBERS = ("frame", "time", "x", "y", "error", "visible", "query")
DAMAGE = (EOFError, LookupError, MemoryError, OSError, RuntimeError, SyntaxError, TypeError, ValueError)
Fields = dict[str, Any]  # of `Tracks`


def write_csv(path: Path, tracks: "Tracks") -> None:
    def rows() -> Iterator[Sequence[Any]]:
        yield COLUMNS
        names, anchored = [as_text(name) for name in tracks.points.names], tracks.anchored()
        for frame, time in enumerate(tracks.time.tolist()):
            x, y, error = as_cells(np.column_stack([tracks.xy[frame], tracks.error[frame]]).T)
            flags = (flag[frame].view(np.uint8).tolist() for flag in (tracks.visible, anchored))
            for name, *values, visible, query in zip(names, x, y, error, *flags, strict=True):
                yield frame, time, name, *values[:2], visible, values[2], query, *(tracks.size or ("", ""))

    write_table(path, rows())


def write_npz(path: Path, tracks: "Tracks") -> None:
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
    )


def read_csv(path: Path) -> Fields:
    """Rows may be in any order, and some may be missing. `width` and `height` may be too."""
    names, numbers, size = dict[str, int](), array("d"), None
    wanted = f"{', '.join(COLUMNS[:8])}: only our own CSV loads back"
    with open_table(path, set(COLUMNS[:8]).issubset, wanted, MAX_TRACKS_MB) as table:
        at = {name: column for name in COLUMNS if (column := table.column(name)) is not None}
        for line, row in table.rows():
            try:
                numbers.extend([float(row[at[name]] or "nan") for name in NUMBERS])
            except ValueError:
                numbers.extend([table.number(row[at[name]] or "nan", line, name) for name in NUMBERS])
            numbers.append(names.setdefault(row[at["name"]], len(names)))
            if not size and all(side in at and row[at[side]] for side in COLUMNS[8:]):
                width, height = (table.number(row[at[side]], line, side) for side in COLUMNS[8:])
                check_picture_size(width, height, f"the video of {path}")
                size = round(width), round(height)
    frame, time, x, y, error, visible, query, point = np.frombuffer(numbers).reshape(-1, len(NUMBERS) + 1).T
    if not names or not ((frame >= 0) & (frame < MAX_POSITIONS) & (frame == np.floor(frame))).all():
        raise InputError(f"{path} must have rows, each with a frame that is a whole number from 0")
    shape, place = (int(frame.max()) + 1, len(names)), (frame.astype(int), point.astype(int))
    check_point_count(*shape[::-1])
    if len(np.unique(np.ravel_multi_index(place, shape))) < len(frame):
        raise InputError(f"{path} has two rows for one point on one frame")
    fields: Fields = {"xy": np.full((*shape, 2), np.nan, np.float32), "time": np.full(shape[0], np.nan), "size": size}
    fields |= {"error": np.full(shape, np.nan, np.float32), "visible": np.zeros(shape, bool)}
    with np.errstate(over="ignore"):
        fields["xy"][place], fields["error"][place] = np.column_stack([x, y]), error
    fields["visible"][place], fields["time"][place[0]] = visible == 1, time
    anchors = np.column_stack(place)[query == 1]
    return fields | {"points": _points(path, [from_text(name) for name in names], anchors, fields["xy"])}


def read_npz(path: Path) -> Fields:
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
            size = tuple(int(side) for side in saved["size"].reshape(-1, 2).flat) or None
            return fields | {"time": time, "size": size, "points": _points(path, names, anchors, fields["xy"])}
    except (InputError, FileNotFoundError):
        raise
    except (zipfile.BadZipFile, zlib.error, tokenize.TokenError, *DAMAGE) as error:
        raise InputError(f"{path} is damaged, or holds no counterflow tracks") from error


def _points(path: Path, names: list[str], anchors: np.ndarray, xy: np.ndarray) -> Points:
    frame, point = anchors[np.lexsort(anchors.T)].T
    if missing := set(range(len(names))) - set(point.tolist()):
        raise InputError(f"{path} has no row in which {names[min(missing)]!r} is the query")
    return as_points(np.column_stack([frame, xy[frame, point]]), [names[number] for number in point])
