"""SLEAP's CSV: a row for each instance and frame, or, in sleap-io's points format, for each node too."""

import re

from counterflow.media.video import Video
from counterflow.tracks.columns import VIDEO_COLUMNS, Query, only_column, read_frame, rows_of_video
from counterflow.utils.errors import InputError
from counterflow.utils.tables import Table, from_text

MISSING = {"", "nan"}


def is_sleap(header: set[str]) -> bool:
    return "frame_idx" in header and (header >= {"node", "x", "y"} or any(name.endswith(".x") for name in header))


def sleap_queries(table: Table, video: Video | None) -> list[Query]:
    """The instances that a user placed, which have no score. In the pixels of the video's raster."""
    if any(re.fullmatch(r"inst\d+\..+\.x|.+\.track_score", name) for name in table.header):
        raise InputError(f"{table.name} has sleap-io's 'frames' layout: save it with format='instances'")
    frame_at, track_at, node_at = (table.column(name) for name in ("frame_idx", "track", "node"))
    assert frame_at is not None
    scores = [name for name in ("instance.score", "instance_score", "score") if name in table.header]
    score_at = table.column(*scores[:1])
    xs, ys = (_node_columns(table, axis) for axis in "xy")
    if lone := xs.keys() ^ ys.keys():
        raise InputError(f"{table.name} needs both an x and a y column for {min(lone)!r}")

    rows, video_at = list(table.rows()), only_column(table, VIDEO_COLUMNS)
    # SLEAP names an export PROJECT.000_VIDEO.analysis.csv.
    exported = re.search(r"\.\d{3}_([^/\\]+)\.analysis\.csv$", table.name, re.IGNORECASE)
    videos = [row[video_at] if video_at is not None else exported[1] if exported else "" for _, row in rows]
    rows = rows_of_video(table, rows, videos, video, "give them the same name")
    labelled = [(line, row) for line, row in rows if score_at is None or row[score_at].casefold() in MISSING]
    if rows and not labelled:
        raise InputError(f"{table.name} holds only SLEAP's predictions: give instances that were labelled by hand")

    if track_at is not None and len({row[track_at] for _, row in labelled}) == 1:
        track_at = None  # a lone animal's nodes need no prefix
    queries, seen = [], set()
    for line, row in labelled:
        frame = read_frame(table, row[frame_at], line, "frame_idx")
        track = "" if track_at is None else row[track_at]
        if (instance := (frame, track, "" if node_at is None else row[node_at])) in seen:
            raise table.error(line, f"frame {frame:.0f} has several animals: assign each its own track in SLEAP")
        seen.add(instance)
        for node, x_at in xs.items():
            if {row[x_at].casefold(), row[ys[node]].casefold()} - MISSING:
                name = from_text(node if node_at is None else row[node_at])
                x, y = (table.number(row[at], line, table.headings[at]) for at in (x_at, ys[node]))
                queries.append((f"{track}/{name}" if track else name, (frame, x, y)))
    return queries


def _node_columns(table: Table, axis: str) -> dict[str, int]:
    """Where each `NODE.x` or `NODE.y` is. The points format has one of each, with no node's name."""
    columns = (at for at, name in enumerate(table.header) if name.rpartition(".")[2] == axis)
    return {table.headings[at].rpartition(".")[0]: at for at in columns}
