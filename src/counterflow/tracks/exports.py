"""Tracks in other tools' formats."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from counterflow.tracks.track_data import TrackData
from counterflow.utils.errors import InputError
from counterflow.utils.files import write_lines
from counterflow.utils.progress import log
from counterflow.utils.tables import as_cells, as_text, write_table

HALF_SCORE_ERROR = 4.0  # pixels of expected error at which a visible point's score is one half
DEFAULT_FPS = 25  # for frames that are timed by their numbers
MAX_LISTED = 20  # names in a message
CORNER_ORIGIN = 0.5  # where CVAT and After Effects are taken to put the first pixel's centre
CVAT_LABEL = (
    "<label><name>point</name><type>points</type><attributes><attribute><name>name</name><mutable>False</mutable>"
    "<input_type>text</input_type><default_value/><values/></attribute></attributes></label>"
)


def write_deeplabcut(path: Path, tracks: TrackData) -> None:
    """A hidden point keeps its guess, with a likelihood of 0."""
    names = [as_text(name) for name in tracks.points.names for _ in range(3)]

    def rows() -> Iterator[Sequence[Any]]:
        yield "scorer", *["counterflow"] * len(names)
        yield "bodyparts", *names
        yield "coords", *["x", "y", "likelihood"] * len(tracks.points)
        for frame in range(len(tracks.xy)):
            yield frame, *as_cells(_scored(tracks, frame).ravel())

    write_table(path, rows())


def write_sleap(path: Path, tracks: TrackData) -> None:
    """One instance, whose nodes are the points. A hidden point is blank."""

    def rows() -> Iterator[Sequence[Any]]:
        columns = (as_text(f"{name}.{part}") for name in tracks.points.names for part in ("x", "y", "score"))
        yield "track", "frame_idx", "instance.score", *columns
        for frame, visible in enumerate(tracks.visible):
            values = _scored(tracks, frame)
            score = np.nan_to_num(values[:, 2]).mean()
            values[~visible] = np.nan
            yield "track_0", frame, f"{score:.4f}", *as_cells(values.ravel())

    write_table(path, rows())


def write_cvat(path: Path, tracks: TrackData) -> None:
    """CVAT for video 1.1. Every shape is a key frame, since its importer drops the others.

    The importer also refuses labels that the task lacks, so all points share one, and carry their name as an attribute.
    """
    limit = np.array((tracks.raster or tracks.size or (np.inf, np.inf))[:2])

    def lines() -> Iterator[str]:
        yield '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>'
        yield f"<meta><task><size>{len(tracks.xy)}</size><mode>interpolation</mode>"
        yield f"<labels>{CVAT_LABEL}</labels></task></meta>"
        for point, name in enumerate(tracks.points.names):
            yield f'<track id="{point}" label="point" source="auto">'
            printable = "".join(letter if letter.isprintable() else " " for letter in name)
            attribute = f'<attribute name="name">{escape(printable)}</attribute>'
            xy = _in_raster(tracks, tracks.xy[:, point]) + CORNER_ORIGIN
            inside = ((xy >= 0) & (xy <= limit)).all(1)
            # A run ends with a shape that is marked as outside.
            for frame in np.flatnonzero(inside | np.r_[False, inside[:-1]]).tolist():
                x, y = xy[frame if inside[frame] else frame - 1].tolist()
                state = f'outside="{int(not inside[frame])}" occluded="{int(not tracks.visible[frame, point])}"'
                shape = f'frame="{frame}" points="{x:.3f},{y:.3f}" {state} keyframe="1" z_order="0"'
                yield f"<points {shape}>{attribute}</points>"
            yield "</track>"
        yield "</annotations>"

    write_lines(path, lines())


def write_after_effects(path: Path, tracks: TrackData) -> None:
    """Keyframes to paste: one point as a layer's position, or several as a tracker's. Hidden frames have none."""
    if not tracks.size:
        raise InputError("After Effects needs the picture's size, which these tracks lack: give their video too")
    rate = tracks.mean_rate()
    settings = {
        "Units Per Second": f"{rate if rate != 1 or tracks.has_clock else DEFAULT_FPS:.5g}",
        "Source Width": tracks.size[0],
        "Source Height": tracks.size[1],
        "Source Pixel Aspect Ratio": 1,
        "Comp Pixel Aspect Ratio": 1,
    }

    def lines() -> Iterator[str]:
        yield "Adobe After Effects 6.0 Keyframe Data\n"
        yield from (f"\t{name}\t{value}" for name, value in settings.items())
        for point in range(len(tracks.points)):
            if alone := len(tracks.points) == 1:
                yield "\nTransform\tPosition\n\tFrame\tX pixels\tY pixels\tZ pixels"
            else:
                yield f"\nMotion Trackers\tTracker #1\tTrack Point #{point + 1}\tFeature Center"
                yield "\tFrame\tX pixels\tY pixels"
            for frame in np.flatnonzero(tracks.visible[:, point]).tolist():
                x, y = (tracks.xy[frame, point] + CORNER_ORIGIN).tolist()
                yield f"\t{frame}\t{x:.3f}\t{y:.3f}" + "\t0" * alone
        yield "\nEnd of Keyframe Data"

    write_lines(path, lines())
    names = tracks.points.names
    if len(names) > 1 and any(name != str(point) for point, name in enumerate(names)):
        key = ", ".join(f"Track Point #{point} is {name!r}" for point, name in enumerate(names[:MAX_LISTED], 1))
        more = ", and so on in order" * (len(names) > MAX_LISTED)
        log.warning("After Effects' keyframe data cannot hold names: in %s, %s%s", path.name, key, more)


def _in_raster(tracks: TrackData, xy: np.ndarray) -> np.ndarray:
    return tracks.raster.from_display(xy, tracks.size) if tracks.raster and tracks.size else xy


def _scored(tracks: TrackData, frame: int) -> np.ndarray:
    """float32 [N,3]: x, y, and a score from 0 to 1."""
    score = tracks.visible[frame] / (1 + tracks.error[frame] / HALF_SCORE_ERROR)
    return np.column_stack([_in_raster(tracks, tracks.xy[frame]), score.round(4)]).astype(np.float32)
