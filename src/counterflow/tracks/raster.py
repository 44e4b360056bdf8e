"""The pixels that annotation tools count, where they differ from the displayed ones that we count."""

from typing import NamedTuple

import numpy as np

from counterflow.media.video import Size, Video


class Raster(NamedTuple):
    """A video's frames as OpenCV decodes them, and so as DeepLabCut, SLEAP and CVAT show them.

    They are rotated as the file asks, but neither stretched to square pixels nor mirrored.
    """

    width: int
    height: int
    flip_x: bool = False  # against the displayed picture
    flip_y: bool = False

    def to_display(self, xy: np.ndarray, size: Size) -> np.ndarray:
        return self._convert(xy, self[:2], size)

    def from_display(self, xy: np.ndarray, size: Size) -> np.ndarray:
        # Rounded, so that a label at 107 does not come back as 106.99999.
        return self._convert(xy, size, self[:2]).round(3).astype(np.float32)

    def _convert(self, xy: np.ndarray, source: Size, target: Size) -> np.ndarray:
        fraction = (xy.astype(np.float64) + 0.5) / source
        return np.where([self.flip_x, self.flip_y], 1 - fraction, fraction) * target - 0.5


def raster_of(video: Video) -> Raster | None:
    """None if the tools count the same pixels as we do."""
    if not (geometry := video.geometry):
        return None
    width, height = geometry.stored_size[:: -1 if geometry.transpose else 1]
    mirrored = (geometry.x_step != geometry.y_step) != geometry.transpose
    # FFmpeg's rotation angle says only where the stored x axis goes, so a mirror leaves the stored y axis reversed.
    raster = Raster(width, height, mirrored and geometry.transpose, mirrored and not geometry.transpose)
    return None if raster == Raster(video.width, video.height) else raster
