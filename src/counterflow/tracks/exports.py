"""Tracks in other tools' formats."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from counterflow.utils.errors import InputError
from counterflow.utils.files import write_lines
from counterflow.utils.tables import as_cells, as_text, write_table

if TYPE_CHECKING:
    from counterflow.tracks.results import Tracks

EVEN_ODDS_ERROR = 4.0  # pixels of expected error at which a visible point's score is one half
DEFAULT_FPS = 25  # for frames that are timed by their numbers
CORNER_ORIGIN = 0.5  # where CVAT and After Effects are taken to put the first pixel's centre


def write_deeplabcut(path: Path, tracks: "Tracks") -> None:
    """A hidden point keeps its guess, with a likelihood of 0."""
    names = [as_text(name) for name in tracks.points.names for _ in range(3)]

    def rows() -> Iterator[Sequence[Any]]:
        yield "scorer", *["counterflow"] * len(names)
        yield "bodyparts", *names
        yield "coords", *["x", "y", "likelihood"] * len(tracks.points)
        for frame in range(len(tracks.xy)):
            yield frame, *as_cells(_scored(tracks, frame).ravel())

    write_table(path, rows())


def write_sleap(path: Path, tracks: "Tracks") -> None:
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


def write_cvat(path: Path, tracks: "Tracks") -> None:
    """CVAT for video 1.1. Every shape is a key frame, since its importer drops the others."""
    names = ["".join(letter if letter.isprintable() else " " for letter in name) for name in tracks.points.names]
    limit = np.array(tracks.size or (np.inf, np.inf))

    def lines() -> Iterator[str]:
        yield '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>'
        yield f"<meta><task><size>{len(tracks.xy)}</size><mode>interpolation</mode><labels>"
        yield from (f"<label><name>{escape(name)}</name><type>points</type></label>" for name in names)
        yield "</labels></task></meta>"
        for point, name in enumerate(names):
            yield f'<track id="{point}" label={quoteattr(name)} source="auto">'
            xy = tracks.xy[:, point] + CORNER_ORIGIN
            inside = ((xy >= 0) & (xy <= limit)).all(1)
            # A run ends with a shape that is marked as outside.
            for frame in np.flatnonzero(inside | np.r_[False, inside[:-1]]).tolist():
                x, y = xy[frame if inside[frame] else frame - 1].tolist()
                state = f'outside="{int(not inside[frame])}" occluded="{int(not tracks.visible[frame, point])}"'
                yield f'<points frame="{frame}" points="{x:.3f},{y:.3f}" {state} keyframe="1" z_order="0"/>'
            yield "</track>"
        yield "</annotations>"

    write_lines(path, lines())


def write_after_effects(path: Path, tracks: "Tracks") -> None:
    """Keyframes to paste: one point as a layer's position, or several as a tracker's. Hidden frames have none."""
    if not tracks.size:
        raise InputError("After Effects needs the picture's size, which these tracks lack: give their video too")
    steps = np.diff(tracks.time[np.isfinite(tracks.time)])
    settings = {
        "Units Per Second": f"{1 / steps.mean() if len(steps) and steps.mean() not in (0, 1) else DEFAULT_FPS:.5g}",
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


def _scored(tracks: "Tracks", frame: int) -> np.ndarray:
    """float32 [N,3]: x, y, and a score from 0 to 1."""
    score = tracks.visible[frame] / (1 + tracks.error[frame] / EVEN_ODDS_ERROR)
    return np.column_stack([tracks.xy[frame], score.round(4)]).astype(np.float32)
