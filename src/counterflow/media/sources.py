"""Opening whatever a user calls a video or a picture."""

import glob
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.media.axes import Selection
from counterflow.media.image_sequence import ImageSequence
from counterflow.media.images import IMAGE_SUFFIXES, image_files, open_image
from counterflow.media.pixels import as_array, to_rgb
from counterflow.media.video import StillSequence, Video
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike

VideoLike = PathLike | np.ndarray | Sequence[np.ndarray] | Sequence[PathLike] | Video
PictureLike = PathLike | np.ndarray


def open_video(source: VideoLike, *, channel: int | str | None = None, slice: int | str | None = None) -> Video:
    """A video file, an image, a TIFF stack or `.npy` array, a folder or glob of images, or frames in memory.

    `channel` and `slice` choose among those of a microscope's recording: by number, counted from 0, or by name.
    """
    selection = Selection(channel, slice)
    if isinstance(source, Video):
        selection.refuse(f"{source.name}, once opened,")
        return source
    if isinstance(source, list | tuple) and source and all(isinstance(item, str | os.PathLike) for item in source):
        return _open_images([Path(item) for item in source], selection, "the list of images")
    if not isinstance(source, str | os.PathLike):
        selection.refuse("the array")
        return StillSequence(_frames_in_memory(source), "the array")
    path = Path(source)
    if os.path.lexists(path) and not os.access(path, os.R_OK):
        raise InputError(f"{path} {'cannot be read' if path.exists() else 'is a link to nothing'}")
    if path.is_file():
        return _open_file(path, selection)
    if not path.is_dir() and not set(str(path)) & set("*?["):
        raise InputError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    files = image_files(path.iterdir() if path.is_dir() else _matches(path))
    if not files:
        raise InputError(f"found no images in {path}")
    kinds = sorted({file.suffix.lower().replace("jpeg", "jpg").replace("tiff", "tif") for file in files})
    if path.is_dir() and len(kinds) > 1:
        raise InputError(f"{path} mixes {' and '.join(kinds)} images: choose with a glob, as in '{path}/*{kinds[0]}'")
    return _open_images(files, selection, str(path))


def read_picture(
    source: PictureLike, *, channel: int | str | None = None, slice: int | str | None = None
) -> np.ndarray:
    """One picture from a file or an array, as uint8 RGB."""
    if not isinstance(source, str | os.PathLike):
        Selection(channel, slice).refuse("the array")
        return to_rgb(source)
    first, *more = islice(open_video(source, channel=channel, slice=slice), 2)
    if more:
        raise InputError(f"{source} has several frames, where one picture is needed")
    return first.rgb


def read_mask(source: PictureLike) -> np.ndarray:
    """bool [H,W]: true where a picture is not black. Masks of 0 and 1 work, and so do JPEG's soft edges."""
    brightness = read_picture(source).max(-1)
    return brightness > brightness.max() / 4


def _open_file(path: Path, selection: Selection) -> Video:
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return StillSequence(open_image(path, selection), str(path), [path])
    selection.refuse(str(path))
    if path.suffix.lower() == ".npy":
        return StillSequence(_frames_in_memory(_map_array(path)), str(path), [path])
    from counterflow.media.container import VideoFile  # training from frames must not need PyAV

    return VideoFile(path)


def _open_images(files: list[Path], selection: Selection, name: str) -> Video:
    frames = ImageSequence(files, selection, name)
    # The files of other channels come last: they are inputs too, which no output may replace.
    return StillSequence(frames, name, [*frames.paths, *sorted(set(files) - set(frames.paths))])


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
