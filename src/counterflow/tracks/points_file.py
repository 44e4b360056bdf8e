"""Reading points from a table: a plain one, or DeepLabCut's labels."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from counterflow.tracks.points import Points, as_points
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike
from counterflow.utils.limits import MAX_POINTS, MAX_TABLE_MB
from counterflow.utils.tables import Table, from_text, open_table

Row = tuple[str, tuple[float, float, float]]  # a name, and (frame, x, y)


def read_points(path: PathLike, first_frame: int = 0, video: str | None = None) -> Points:
    """Points are on `first_frame` if the table names no frames. `video` is the name of the clip, less its suffix."""
    with open_table(Path(path), {"x", "y"}.issubset, "x and y", MAX_TABLE_MB) as table:
        rows = _deeplabcut_rows(table, video) if table.header[0] == "coords" else _plain_rows(table, first_frame)
        found = list(islice(rows, MAX_POINTS + 1))
    if not found:
        raise InputError(f"{path} has no points below its header")
    names, places = zip(*found, strict=True)
    return as_points(places, names)


def _plain_rows(table: Table, first_frame: int) -> Iterator[Row]:
    places = {name: table.column(name) for name in ("frame", "x", "y", "name", "query")}
    # Ignoring such a column would quietly put every point on the first frame.
    if places["frame"] is None and (
        like := [name for name in table.header if re.match(r"frame|(t|time|slice)\b", name)]
    ):
        raise InputError(
            f"{table.path} has a column {like[0]!r}: name it frame if it counts frames from 0, or remove it"
        )
    for line, row in table.rows():
        cells = {"frame": str(first_frame), "name": ""} | {
            name: row[at] for name, at in places.items() if at is not None
        }
        if cells.get("query") == "0":  # our own tracks, whose points are their anchors
            continue
        frame, x, y = (table.number(cells[name], line, name) for name in ("frame", "x", "y"))
        yield from_text(cells["name"]), (frame, x, y)


def _deeplabcut_rows(table: Table, video: str | None) -> Iterator[Row]:
    """`CollectedData_<scorer>.csv`: a row for each labelled image, whose name holds its frame's number."""
    levels = [row for row in table.above if row[0].casefold() in ("individuals", "bodyparts")]
    xs = [at for at, name in enumerate(table.header[:-1]) if (name, table.header[at + 1]) == ("x", "y")]
    if "likelihood" in table.header:
        raise InputError(f"{table.path} holds DeepLabCut's predictions: give its labels, CollectedData_<scorer>.csv")
    if not levels or not xs or min(map(len, levels)) <= xs[-1]:
        raise InputError(f"{table.path} has no bodyparts row that names every x and y")
    rows = [(line, re.split(r"[/\\]", "/".join(row[: xs[0]]).strip("/")), row) for line, row in table.rows()]
    folders = sorted({image[-2] for _, image, _ in rows if len(image) > 1})
    if len(folders) > 1 and video not in folders:
        raise InputError(f"{table.path} labels several videos ({', '.join(folders)}), and none is named {video}")
    for line, image, row in rows:
        if len(folders) > 1 and image[-2:-1] != [video]:
            continue
        if not (number := re.search(r"(\d+)(\.\w+)?$", image[-1])):
            raise InputError(f"{table.path}, line {line}: {image[-1]!r} does not end in a frame's number")
        for at in xs:
            if row[at].casefold() not in ("", "nan"):
                x, y = (table.number(row[at + axis], line, "xy"[axis]) for axis in (0, 1))
                yield "/".join(level[at] for level in levels), (int(number[1]), x, y)
