"""Reading points from a file: a plain table, or DeepLabCut's or SLEAP's labels."""

from pathlib import Path

import numpy as np

from counterflow.media.video import Video
from counterflow.tracks.deeplabcut_labels import deeplabcut_queries, is_deeplabcut
from counterflow.tracks.points import Points, as_points
from counterflow.tracks.points_table import has_positions, table_queries
from counterflow.tracks.raster import raster_of
from counterflow.tracks.sleap_labels import is_sleap, sleap_queries
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike
from counterflow.utils.limits import MAX_TABLE_MB
from counterflow.utils.tables import open_table

NOT_TABLES = {
    ".slp": "is a SLEAP project: give the file from SLEAP's File > Export Analysis CSV",
    ".h5": "is HDF5: give DeepLabCut's CollectedData_<scorer>.csv, or SLEAP's analysis CSV",
    ".npz": "holds NumPy arrays: give a table, such as the CSV that convert makes of saved tracks",
    ".roi": "is a selection of Fiji's: measure it there, and give the Results table",
}


def read_points(path: PathLike, first_frame: int = 0, video: Video | None = None) -> Points:
    """In the displayed pixels of `video`. Points are on `first_frame` if the table names no frames."""
    path, raster = Path(path), raster_of(video) if video else None
    if path.suffix.lower() in NOT_TABLES and path.is_file():
        raise InputError(f"{path} {NOT_TABLES[path.suffix.lower()]}")
    with open_table(path, lambda header: has_positions(header) or is_sleap(header), "x and y", MAX_TABLE_MB) as table:
        if is_deeplabcut(set(table.header)):
            queries = deeplabcut_queries(table, path, video)
        elif is_sleap(set(table.header)):
            queries = sleap_queries(table, video)
        else:
            queries, raster = table_queries(table, first_frame, video), None
    if not queries:
        raise InputError(f"{path} has no points below its header")
    names, rows = [name for name, _ in queries], np.array([row for _, row in queries])
    if raster and video:
        rows[:, 1:] = raster.to_display(rows[:, 1:], (video.width, video.height))
    try:
        return as_points(rows, names)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
