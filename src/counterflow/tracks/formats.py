"""Every format that tracks can be saved in."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from counterflow.tracks import exports, track_files
from counterflow.tracks.track_data import TrackData
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike, suffix_among

FormatName = Literal["csv", "npz", "deeplabcut", "sleap", "cvat", "after-effects"]


class Format(NamedTuple):
    title: str
    suffix: str
    write: Callable[[Path, TrackData], None]


FORMATS = {
    "csv": Format("CSV", ".csv", track_files.write_csv),
    "npz": Format("NumPy", ".npz", track_files.write_npz),
    "deeplabcut": Format("DeepLabCut", ".csv", exports.write_deeplabcut),
    "sleap": Format("SLEAP", ".csv", exports.write_sleap),
    "cvat": Format("CVAT", ".xml", exports.write_cvat),
    "after-effects": Format("After Effects", ".txt", exports.write_after_effects),
}


def format_for(path: PathLike, name: str | None = None) -> Format:
    """The format that is named, whose suffix `path` must have, or else the first that has the path's suffix."""
    if name and name not in FORMATS:
        raise InputError(f"{name!r} is not a format: choose from {', '.join(FORMATS)}")
    choices = [FORMATS[name]] if name else list(FORMATS.values())
    suffix = suffix_among(path, list(dict.fromkeys(choice.suffix for choice in choices)))
    return next(choice for choice in choices if choice.suffix == suffix)
