"""What every source of frames offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from counterflow.media.levels import Levels, measure_levels, sampled_frames
from counterflow.media.pixels import as_array, to_rgb
from counterflow.utils.errors import InputError
from counterflow.utils.limits import MIN_SIDE

Size = tuple[int, int]  # (width, height)


class Frame(NamedTuple):
    rgb: np.ndarray  # uint8 [H,W,3], as a player shows it
    time: float  # seconds since the first frame; the frame's number if the source has no clock


class Geometry(NamedTuple):
    """From a file's stored pixels to displayed ones: swap the axes if `transpose`, flip them, then stretch to fit."""

    stored_size: Size
    transpose: bool = False
    x_step: int = 1  # -1 flips the displayed axis
    y_step: int = 1


class Video(ABC):
    """A clip that is read as a stream, any number of times, in bounded memory."""

    name: str
    files: Sequence[Path] = ()  # what it is read from
    width: int
    height: int
    geometry: Geometry | None = None  # of a video file; other sources are displayed as stored
    fps: float | None = None  # nominal, for playing; None if the source has no clock
    expected_frames: int  # known without decoding, so it may be a little high

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    @abstractmethod
    def frames(self, start: int = 0, step: int = 1, size: Size | None = None) -> Iterator[Frame]:
        """Frames `start`, `start + step`, ..., resized to `size` if one is given."""

    @abstractmethod
    def times(self) -> np.ndarray:
        """Every frame's time. Some files must be decoded once for it."""

    @abstractmethod
    def backwards(self, start: int) -> Iterator[np.ndarray]:
        """Pictures `start`, `start - 1`, ... 0."""

    def count_frames(self) -> int:
        return len(self.times())

    def size_within(self, longest: int) -> Size:
        """The picture's size, shrunk if need be so that no side passes `longest`."""
        scale = min(1, longest / max(self.width, self.height))
        return max(MIN_SIDE, round(scale * self.width)), max(MIN_SIDE, round(scale * self.height))


class StillSequence(Video):
    """Pictures that can be fetched in any order: an array, image files, the pages of a TIFF."""

    def __init__(self, pictures: Sequence[np.ndarray], name: str, files: Sequence[Path] = ()) -> None:
        if len(pictures) == 0:
            raise InputError(f"{name} has no frames")
        self.pictures, self.name, self.files, self.expected_frames = pictures, name, files, len(pictures)
        self.height, self.width = self._convert(0).shape[:2]

    def frames(self, start: int = 0, step: int = 1, size: Size | None = None) -> Iterator[Frame]:
        for index in range(start, len(self.pictures), step):
            yield Frame(resized(self._picture(index), size) if size else self._picture(index), float(index))

    def times(self) -> np.ndarray:
        return np.arange(len(self.pictures), dtype=np.float64)

    def backwards(self, start: int) -> Iterator[np.ndarray]:
        return map(self._picture, range(start, -1, -1))

    @cached_property
    def _levels(self) -> Levels:
        return measure_levels(np.asarray(self.pictures[index]) for index in sampled_frames(len(self.pictures)))

    def _convert(self, index: int) -> np.ndarray:
        name, picture = f"frame {index} of {self.name}", self.pictures[index]
        pixels = as_array(picture, name)
        is_deep = pixels.dtype != np.uint8 and pixels.dtype.kind in "buif"
        return to_rgb(pixels, self._levels if is_deep else None, name)

    def _picture(self, index: int) -> np.ndarray:
        rgb = self._convert(index)
        if rgb.shape[:2] != (self.height, self.width):
            sizes = f"{rgb.shape[1]}x{rgb.shape[0]}, but frame 0 is {self.width}x{self.height}"
            file = f" ({self.files[index].name})" if len(self.files) > 1 else ""
            raise InputError(f"frame {index} of {self.name}{file} is {sizes}")
        return rgb


def resized(rgb: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR))
