"""Tables with a row for each query: a user's own, Fiji's, napari's, or our tracks.

Every column is used, known to be harmless, or named to the user.
"""

import re
from collections.abc import Iterator
from itertools import islice

from counterflow.media.video import Video
from counterflow.tracks.columns import (
    VIDEO_COLUMNS,
    Query,
    find_columns,
    only_column,
    read_flag,
    read_frame,
    rows_of_video,
)
from counterflow.tracks.summary_rows import without_summaries
from counterflow.utils.errors import InputError
from counterflow.utils.limits import MAX_POINTS, check_point_count
from counterflow.utils.progress import log
from counterflow.utils.tables import Line, Table, from_text

FRAME = r"(query|start|first|key|anchor)?_?frame_?(idx|index|number|num|no|nr|id)?"
TIME_LIKE = r".*(frame|time|slice).*|(.*_)?(t|z|ts|pts|ms|s|secs?|seconds?|start|onset|plane|page|image|img)(_.*)?"
NAMES = [  # in order of preference
    r"name",
    r"(body_?part|key_?point|landmark|marker|joint|node|part|point)s?(_?name)?",
    r"label",
    r"(track|trajectory|particle)(_?id|_?name)?",
    r"(point_?|marker_?|spot_?)?id",
]
INDIVIDUAL = r"(individual|animal|subject|track|trajectory|particle)s?(_?id|_?name)?"
INDEX = r"|unnamed:_0"  # the blank heading over row numbers, and pandas' name for it
ROW_NUMBER = re.compile(r"(\d{1,18})([.,]0*)?")
HIDDEN_WHEN = {"query": False, "visible": False, "visibility": False, "occluded": True, "hidden": True}
HARMLESS = r"index|notes?|comments?|area|mean|stddev|min|max|time|visible|error|clock|raster_\w+"
MANUAL_TRACKING = re.compile(r"^(track|slice)_n[^a-z\d_]+$")  # "Slice n°", however the sign was encoded
MANUAL_MEASURES = r"distance|velocity|pixel_value"


def has_positions(header: set[str]) -> bool:
    return header >= {"x", "y"} or header >= {"axis_0", "axis_1"}


def table_queries(table: Table, first_frame: int = 0, video: Video | None = None) -> list[Query]:
    """Points are on `first_frame` if the table names no frames."""
    _name_napari_axes(table)
    is_manual = any(MANUAL_TRACKING.match(name) for name in table.header if name.startswith("slice"))
    table.header = [MANUAL_TRACKING.sub(r"\1", name) for name in table.header]
    xy_at = [at for axis in "xy" if (at := table.column(axis)) is not None]
    flag_at = next((at for name in HIDDEN_WHEN if (at := table.column(name)) is not None), None)
    rows = list(islice(_shown_rows(table, flag_at), MAX_POINTS + 1))
    check_point_count(len(rows))

    index_at = next((at for at in find_columns(table, INDEX) if any(row[at] for _, row in rows)), None)
    index = [] if index_at is None else [row[index_at] for _, row in rows]
    numbers = {int(found[1]) for cell in index if (found := ROW_NUMBER.fullmatch(cell))}
    is_fiji = bool(rows) and (is_manual or _is_fiji(table, rows, numbers))
    names_at = [at for pattern in NAMES for at in find_columns(table, pattern)]
    if "query" not in table.header:  # in our own tracks, any name is a point's
        rows = without_summaries(table, rows, xy_at, names_at)
    if index_at is not None and not all(ROW_NUMBER.fullmatch(row[index_at]) for _, row in rows):
        names_at, index_at = names_at or [0] * (index_at == 0), None  # a DataFrame may be indexed by name
    if (video_at := only_column(table, VIDEO_COLUMNS)) is not None:
        advice = f"remove the column {table.headings[video_at]!r}"
        rows = rows_of_video(table, rows, [row[video_at] for _, row in rows], video, advice)

    frame_at = _frame_column(table, rows, is_fiji)
    frames = [float(first_frame)] * len(rows)
    if frame_at is not None:
        base = int(is_fiji and table.header[frame_at] in ("frame", "slice"))
        frames = [read_frame(table, row[frame_at], line, table.headings[frame_at], base) for line, row in rows]
        if base:
            log.warning(
                "%s: read as Fiji's table, so %s 1 is frame 0. If it counts from 0, name that column frame_index",
                table.name,
                table.headings[frame_at],
            )
    individual_at = next((at for at in find_columns(table, INDIVIDUAL) if len({row[at] for _, row in rows}) > 1), None)
    names_at = [at for at in names_at if at != individual_at]
    name_at = _name_column(table, rows, frames, names_at, individual_at, is_fiji)
    used = {*xy_at, frame_at, name_at, individual_at, video_at, flag_at, index_at}
    _warn_of_unused(table, rows, used.union(find_columns(table, MANUAL_MEASURES) if is_manual else ()), video)

    queries = []
    for frame, (line, row) in zip(frames, rows, strict=True):
        x, y = (table.number(row[at], line, table.header[at]) for at in xy_at)
        name = "/".join(from_text(row[at]) for at in (individual_at, name_at) if at is not None and row[at])
        queries.append((name, (frame, x, y)))
    return queries


def _shown_rows(table: Table, flag_at: int | None) -> Iterator[Line]:
    """A hidden point's position is a guess, and our own tracks' points are their `query` rows."""
    flag = "" if flag_at is None else table.header[flag_at]
    for line, row in table.rows():
        if flag_at is None or not row[flag_at] or read_flag(table, row[flag_at], line, flag) != HIDDEN_WHEN[flag]:
            yield line, row


def _name_napari_axes(table: Table) -> None:
    if "x" in table.header and "y" in table.header:
        return
    axes = sorted(name for name in table.header if re.fullmatch(r"axis_\d+", name))
    if len(axes) > 3:
        raise InputError(f"{table.name} has {len(axes)} axes: rename those that are the frame, y and x")
    meanings = dict(zip(axes[::-1], ("x", "y", "frame"), strict=False))
    table.header = [meanings.get(name, name) for name in table.header]


def _is_fiji(table: Table, rows: list[Line], index: set[int]) -> bool:
    """Whether it is Fiji's Results table, which counts frames from 1. `index` holds any row numbers."""
    if 0 in index or "query" in table.header:  # pandas numbers rows from 0
        return False
    has_capitals, has_measures = {"X", "Y"} <= set(table.headings), {"area", "mean"} <= set(table.header)
    if "slice" in table.header and (has_capitals or has_measures or 1 in index):
        return True
    frame_at = table.column("frame")
    if frame_at is not None and not has_measures and any(re.fullmatch(r"0[.,]?0*", row[frame_at]) for _, row in rows):
        return False  # Fiji has no frame 0
    # A filtered DataFrame's rows may start at 1 too, but often skip numbers.
    if 1 in index and (has_measures or frame_at is None or max(index) == len(index)):
        return has_capitals or has_measures
    if frame_at is not None and (has_measures or (has_capitals and index)):
        raise InputError(
            f"{table.name} may be Fiji's, but its rows are not numbered 1, 2, 3 and so on: "
            "name the column Frame 'Slice' if it counts from 1, or 'frame_index' if from 0"
        )
    return False


def _frame_column(table: Table, rows: list[Line], is_fiji: bool) -> int | None:
    if (at := only_column(table, FRAME)) is not None:
        return at
    if is_fiji and "slice" in table.header:  # a plain stack's frames are its slices
        return table.column("slice")
    for at in find_columns(table, TIME_LIKE):
        if any(row[at].strip("0.,:") for _, row in rows):
            raise InputError(
                f"{table.name} has a column {table.headings[at]!r}: "
                "make it count frames from 0 and name it frame_index, or remove it"
            )
    return None


def _name_column(
    table: Table, rows: list[Line], frames: list[float], choices: list[int], individual_at: int | None, is_fiji: bool
) -> int | None:
    """Rows that share a name become one point, so the choice must not be a guess."""
    if (at := table.column("name")) is not None:
        return at

    def names(at: int) -> list[tuple[str, str]]:
        return [("" if individual_at is None else row[individual_at], row[at]) for _, row in rows]

    def is_name(at: int) -> bool:
        """A label may instead be a class that points share, or the title of Fiji's image."""
        anchors = [(name, frame) for name, frame in zip(names(at), frames, strict=True) if name[1]]
        is_title = is_fiji and any(re.search(r":|\.[a-zA-Z]\w+$", row[at]) for _, row in rows)
        return bool(anchors) and (table.header[at] != "label" or (len(set(anchors)) == len(anchors) and not is_title))

    if not (choices := [at for at in choices if is_name(at)]):
        return None
    best = choices[0]
    for other in choices[1:]:
        if len(set(zip(names(best), names(other), strict=True))) > len(set(names(best))):
            first, second = table.headings[best], table.headings[other]
            raise InputError(f"{table.name} may name its points by {first!r} or by {second!r}: call one of them name")
    return best


def _warn_of_unused(table: Table, rows: list[Line], used: set[int | None], video: Video | None) -> None:
    quiet = used | set(find_columns(table, HARMLESS))
    if video and rows and {"width", "height"} <= set(table.header):  # our own tracks give their picture's size
        sides = [table.header.index(side) for side in ("width", "height")]
        quiet |= set(sides if [rows[0][1][at] for at in sides] == [str(video.width), str(video.height)] else [])
    unused = [name for at, name in enumerate(table.headings) if at not in quiet and any(row[at] for _, row in rows)]
    if unused:
        log.warning("%s: not using the column%s %s", table.name, "s" * (len(unused) > 1), ", ".join(map(repr, unused)))
