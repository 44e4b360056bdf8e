"""Tracks as CSV and as npz."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from counterflow.files import PathLike, atomic_path, suffix_among

if TYPE_CHECKING:
    from counterflow.tracks.results import Tracks

TRACK_SUFFIXES = (".csv", ".npz")
FORMAT_VERSION = 1


def write_tracks(path: PathLike, tracks: "Tracks") -> None:
    write = _write_csv if suffix_among(path, TRACK_SUFFIXES) == ".csv" else _write_npz
    with atomic_path(path) as scratch:
        write(scratch, tracks)


def _write_csv(path: Path, tracks: "Tracks") -> None:
    names = [_as_text(name) for name in tracks.points.names]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["frame", "time", "name", "x", "y", "visible", "error", "query"])
        for frame, time in enumerate(tracks.time.tolist()):
            # NumPy prints the fewest digits that give the same float32 back.
            numbers = np.column_stack([tracks.xy[frame], tracks.error[frame]])
            x, y, error = np.where(np.isnan(numbers), "", numbers.astype(str)).T.tolist()
            visible, query = (
                flag.astype(int).tolist() for flag in (tracks.visible[frame], tracks.points.frame == frame)
            )
            same = [frame] * len(names), [f"{time:.6f}"] * len(names)
            writer.writerows(zip(*same, names, x, y, visible, error, query, strict=True))


def _write_npz(path: Path, tracks: "Tracks") -> None:
    with path.open("wb") as file:
        np.savez(
            file,
            format_version=FORMAT_VERSION,
            xy=tracks.xy,
            visible=tracks.visible,
            error=tracks.error,
            time=tracks.time,
            names=np.array(tracks.points.names),
            query_frame=tracks.points.frame,
            size=np.array(tracks.size),
        )


def _as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula. Removing one leading quote undoes it."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else name
