"""Opening whatever a user calls a video or a picture."""

import glob
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.media.images import IMAGE_SUFFIXES, ImageFiles, ImagePages, image_files
from counterflow.media.pixels import as_array, to_rgb
from counterflow.media.video import StillSequence, Video
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike

VideoLike = PathLike | np.ndarray | Sequence[np.ndarray] | Sequence[PathLike] | Video
PictureLike = PathLike | np.ndarray


def open_video(source: VideoLike) -> Video:
    """A video file, an image, a TIFF stack or `.npy` array, a folder or glob of images, or frames in memory."""
    if isinstance(source, Video):
        return source
    if isinstance(source, list | tuple) and source and all(isinstance(item, str | os.PathLike) for item in source):
        files = [Path(item) for item in source]
        return StillSequence(ImageFiles(files), "the list of images", files)
    if not isinstance(source, str | os.PathLike):
        return StillSequence(_frames_in_memory(source), "the array")
    path = Path(source)
    if path.is_file():
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty")
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return StillSequence(ImagePages(path), str(path), [path])
        if path.suffix.lower() == ".npy":
            return StillSequence(_frames_in_memory(_map_array(path)), str(path), [path])
        from counterflow.media.container import VideoFile  # training from frames must not need PyAV

        return VideoFile(path)
    if not path.is_dir() and not set(str(path)) & set("*?["):
        raise InputError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    files = image_files(path.iterdir() if path.is_dir() else _matches(path))
    if not files:
        raise InputError(f"found no images in {path}")
    kinds = sorted({file.suffix.lower().replace("jpeg", "jpg").replace("tiff", "tif") for file in files})
    if path.is_dir() and len(kinds) > 1:
        raise InputError(f"{path} mixes {' and '.join(kinds)} images: choose with a glob, as in '{path}/*{kinds[0]}'")
    return StillSequence(ImageFiles(files), str(path), files)


def read_picture(source: PictureLike) -> np.ndarray:
    """One picture from a file or an array, as uint8 RGB."""
    if not isinstance(source, str | os.PathLike):
        return to_rgb(source)
    first, *more = islice(open_video(source), 2)
    if more:
        raise InputError(f"{source} has several frames, where one picture is needed")
    return first.rgb


def read_mask(source: PictureLike) -> np.ndarray:
    """bool [H,W]: true where a picture is not black. Masks of 0 and 1 work, and so do JPEG's soft edges."""
    brightness = read_picture(source).max(-1)
    return brightness > brightness.max() / 4


def _matches(pattern: Path) -> Iterator[Path]:
    if pattern.parent.is_dir():  # its name may hold brackets
        return pattern.parent.glob(pattern.name)
    return map(Path, glob.glob(str(pattern)))  # noqa: PTH207


def _map_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise InputError(f"{path} is not a whole NumPy array of numbers") from error


def _frames_in_memory(source: Any) -> Any:
    if isinstance(source, Sequence):
        return source
    frames = as_array(source, "the video")
    if frames.ndim not in (3, 4) or (frames.ndim == 3 and frames.shape[2] <= 4):
        given = f"{type(source).__name__} {list(frames.shape)}"
        raise InputError(f"a video must be a path, or an array [T,H,W,3] or [T,H,W], not {given}")
    return frames
