"""Cells and columns that several kinds of points and tracks tables have."""

import re
import unicodedata
from pathlib import PureWindowsPath

from counterflow.media.folders import CLIP_SUFFIXES
from counterflow.media.video import Video
from counterflow.utils.errors import InputError
from counterflow.utils.tables import Line, Table

Query = tuple[str, tuple[float, float, float]]  # a name, and (frame, x, y)
FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
VIDEO_COLUMNS = r"(video|clip|movie|file)_?(name|path|file|id)?"


def find_columns(table: Table, pattern: str) -> list[int]:
    return [at for at, name in enumerate(table.header) if re.fullmatch(pattern, name)]


def only_column(table: Table, pattern: str) -> int | None:
    return table.column(*dict.fromkeys(table.header[at] for at in find_columns(table, pattern)))


def read_flag(table: Table, cell: str, line: int, name: str) -> bool:
    value = FLAGS[cell.casefold()] if cell.casefold() in FLAGS else table.number(cell, line, name)
    if value not in (0, 1):
        raise table.error(line, f"{name} is {cell!r}, and must be 1 or 0")
    return bool(value)


def read_frame(table: Table, cell: str, line: int, name: str, base: int = 0) -> float:
    """From 0, in a table that counts from `base`."""
    frame = table.number(cell, line, name)
    if re.fullmatch(r"[1-9]\d*,\d{3}", cell):
        raise table.error(line, f"{name} is {cell!r}, which may be thousands or decimals: write it without a comma")
    if frame < base or not frame.is_integer():
        raise table.error(line, f"{name} is {cell!r}, but this table's frames are whole numbers from {base}")
    return frame - base


def rows_of_video(table: Table, rows: list[Line], videos: list[str], video: Video | None, advice: str) -> list[Line]:
    """The `rows` that belong to `video`, given the video that each names. Frames in memory take any one video's."""
    keys = {name: video_key(name) for name in set(videos)}
    named = sorted({keys[name]: PureWindowsPath(name).name for name in videos if name}.values())
    if named and "" in keys:
        raise table.error(rows[videos.index("")][0], "this row names no video, though others do")
    listed = ", ".join(named[:5]) + ", ..." * (len(named) > 5)
    if not (named and video and video.files):
        if len(named) > 1:
            raise InputError(f"{table.name} labels several videos ({listed}): give the video as a file")
        return rows
    file = video.files[0].absolute()
    own = {video_key(name) for name in ([file.stem, file.name] if len(video.files) == 1 else [file.parent.name])}
    if chosen := [row for row, name in zip(rows, videos, strict=True) if keys[name] in own]:
        return chosen
    raise InputError(f"{table.name} labels {listed}, and not {video.name}: if they are the same video, {advice}")


def video_key(path: str) -> str:
    """What a video's paths share, on any system. A dot may be part of a name that has no suffix."""
    file = PureWindowsPath(unicodedata.normalize("NFC", path).casefold())
    return file.stem if file.suffix in CLIP_SUFFIXES else file.name
