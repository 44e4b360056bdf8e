"""Ground truth on disk: TAP-Vid's pickles, videos beside npz labels, and pairs with true flow."""

import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from counterflow.evaluation.pickles import load_data_pickle
from counterflow.media.images import decode_image, image_files
from counterflow.media.pixels import to_rgb
from counterflow.media.sources import open_video, read_picture
from counterflow.tracks.flow_files import read_flow
from counterflow.utils.errors import InputError
from counterflow.utils.progress import Progress, reporting

SIDECAR_SUFFIXES = {".npz", ".csv", ".json", ".txt", ".md"}


@dataclass(frozen=True)
class LabelledClip:
    name: str
    frames: list[np.ndarray]
    points: np.ndarray  # [N,T,2] (x, y) as fractions of the picture, from its corner
    occluded: np.ndarray  # bool [N,T]
    labelled: np.ndarray  # bool [T]
    tolerance: float | None = None  # pixels within which a position is right

    def resized(self, side: int) -> "LabelledClip":
        images = (Image.fromarray(rgb).resize((side, side), Image.Resampling.LANCZOS) for rgb in self.frames)
        tolerance = self.tolerance and self.tolerance * side / np.sqrt(np.prod(self.frames[0].shape[:2]))
        return replace(self, frames=[np.asarray(image) for image in images], tolerance=tolerance)


@dataclass(frozen=True)
class LabelledPair:
    name: str
    source: np.ndarray
    target: np.ndarray
    uv: np.ndarray  # NaN where unknown


def label_files(data: Path) -> list[Path]:
    """The pickles and npz labels that `data` is or holds."""
    if not data.exists():
        raise InputError(f"{data} does not exist")
    files = sorted(data.iterdir()) if data.is_dir() else [data]
    return [file for file in files if file.suffix.lower() in (".pkl", ".npz") and not file.name.startswith(".")]


def read_clips(data: Path, videos: Path | None = None, progress: Progress | None = None) -> Iterator[LabelledClip]:
    """Clips, one at a time. An npz's video has its stem, and lies beside it or in `videos`."""
    files = label_files(data)
    for number, file in enumerate(files):
        readers: list[Callable[[], LabelledClip]] = [partial(_npz_clip, file, videos)]
        if file.suffix.lower() == ".pkl":
            readers = _pickled_clips(file)
        for done, read in enumerate(readers, number * len(readers) + 1):
            yield read()
            if progress:
                progress(done, len(files) * len(readers))


def read_pairs(data: Path, progress: Progress | None = None) -> Iterator[LabelledPair]:
    """From `data` and the folders below it: each with a `flow*.flo` or `flow*.png`, and two other images."""
    truths = sorted([*data.rglob("flow*.flo"), *data.rglob("flow*.png")])
    for truth in reporting(truths, len(truths), progress):
        if truth.suffix == ".png" and truth.with_suffix(".flo").exists():
            continue  # a picture of that flow
        images = [file for file in image_files(truth.parent.iterdir()) if not file.name.startswith("flow")]
        if len(images) != 2:
            raise InputError(f"{truth.parent} must hold 2 pictures beside {truth.name}; found {len(images)}")
        pair = LabelledPair(truth.parent.name, read_picture(images[0]), read_picture(images[1]), read_flow(truth))
        if pair.uv.shape[:2] != pair.source.shape[:2]:
            raise InputError(f"{truth} differs in size from {images[0].name}")
        yield pair


def _pickled_clips(path: Path) -> list[Callable[[], LabelledClip]]:
    content = load_data_pickle(path)
    if isinstance(content, list):
        content = {f"{path.stem}-{index}": entry for index, entry in enumerate(content)}
    if not isinstance(content, dict) or not all(isinstance(e, dict) and "video" in e for e in content.values()):
        raise InputError(f"{path} is not a TAP-Vid file: it must hold dicts of video, points and occluded")

    def read(name: str, entry: dict[str, Any]) -> LabelledClip:
        frames = [
            decode_image(io.BytesIO(frame), f"a frame of {name}") if isinstance(frame, bytes) else to_rgb(frame)
            for frame in entry["video"]
        ]
        return _clip(name, frames, *_labels(entry, f"{name} in {path}"))

    return [partial(read, str(name), entry) for name, entry in content.items()]


def _npz_clip(path: Path, folder: Path | None) -> LabelledClip:
    folder = folder or path.parent
    try:
        with np.load(path) as arrays:
            labels = _labels(dict(arrays), str(path))
    except InputError:
        raise
    except (ValueError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is not an npz file of plain arrays") from error
    videos = [f for f in folder.iterdir() if f.stem == path.stem and f.suffix.lower() not in SIDECAR_SUFFIXES]
    if len(videos) != 1:
        raise InputError(f"{path} needs one video named {path.stem} in {folder}; found {len(videos)}")
    frames = [frame.rgb for frame in islice(open_video(videos[0]), len(labels[2]))]
    return _clip(path.stem, frames, *labels)


def _labels(arrays: Mapping[str, Any], name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, float | None]:
    if missing := {"points", "occluded"} - set(arrays):
        raise InputError(f"{name} has no array named {min(missing)}")
    points, occluded = np.asarray(arrays["points"], np.float64), np.asarray(arrays["occluded"], bool)
    labelled = np.asarray(arrays.get("labelled", np.ones(occluded.shape[-1:])), bool)
    if occluded.ndim != 2 or points.shape != (*occluded.shape, 2) or labelled.shape != occluded.shape[1:]:
        raise InputError(f"{name} needs points [N,T,2], occluded [N,T] and, optionally, labelled [T]")
    if not (np.abs(points[~occluded & labelled]) < 2).all():
        raise InputError(f"the visible points of {name} must be finite fractions of the width and height, not pixels")
    tolerance = np.asarray(arrays.get("tolerance", []), np.float64).ravel()
    if len(tolerance) > 1 or not ((tolerance > 0) & np.isfinite(tolerance)).all():
        raise InputError(f"the tolerance of {name} must be one number of pixels, above 0")
    return points, occluded, labelled, tolerance.item() if len(tolerance) else None


def _clip(name: str, frames: list[np.ndarray], *labels: Any) -> LabelledClip:
    length = len(labels[2])
    if not 0 < length <= len(frames):
        raise InputError(f"{name} has labels for {length} frames, but its video has {len(frames)}")
    return LabelledClip(name, frames[:length], *labels)
