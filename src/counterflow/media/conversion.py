"""From PyAV's decoded frames to arrays, in any bit depth and colour matrix."""

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from counterflow.media.levels import LEAST_CONTRAST, Levels
from counterflow.media.video import Size

FULL_SCALE: Levels = (0.0, 65535.0)
FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
# Colour matrices by their numbers in ITU-T H.273. FFmpeg's scaler knows those below 8, and 9.
YCGCO = 8
SUBSTITUTES = {3: Colorspace.ITU601, 10: Colorspace.BT2020, 12: Colorspace.BT2020, 13: Colorspace.BT2020}
UNSUPPORTED = {11: "SMPTE 2085", 14: "ICtCp", 15: "IPT-C2", 16: "YCgCo-Re", 17: "YCgCo-Ro"}


def is_deep(frame: av.VideoFrame) -> bool:
    return frame.format.components[0].bits > 8 or (frame.format.is_bayer and frame.format.bits_per_pixel > 8)


def is_yuv(frame: av.VideoFrame) -> bool:
    return len(frame.format.components) >= 3 and not frame.format.is_rgb


def is_well_exposed(rgb: np.ndarray) -> bool:
    """Whether a deep frame's top 8 bits hold enough of it."""
    low, high = np.percentile(rgb[:: 1 + len(rgb) // 64, :: 1 + rgb.shape[1] // 64], [5, 95])
    return bool(high - low >= 255 * LEAST_CONTRAST)


def to_8_bits(frame: av.VideoFrame, reformatter: VideoReformatter, size: Size) -> np.ndarray:
    """uint8 [H,W,3], as a player shows it."""
    return reformatter.reformat(_convertible(frame), *size, "rgb24", threads=1).to_ndarray()


def to_16_bits(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    """uint16 [H,W] or [H,W,3], in which white is 65535 whatever the frame's bit depth."""
    form = "gray16le" if len(frame.format.components) < 3 else "rgb48le"
    return reformatter.reformat(_convertible(frame), format=form, threads=1).to_ndarray()


def _convertible(frame: av.VideoFrame) -> av.VideoFrame:
    """The frame, in a colour matrix that FFmpeg's scaler accepts."""
    if frame.colorspace == YCGCO and is_yuv(frame):
        return _from_ycgco(frame)
    if frame.colorspace in SUBSTITUTES or frame.colorspace == YCGCO:
        frame.colorspace = SUBSTITUTES.get(frame.colorspace, Colorspace.ITU601)
    return frame


def _from_ycgco(frame: av.VideoFrame) -> av.VideoFrame:
    frame.colorspace = Colorspace.ITU709  # any that the scaler knows: it only upsamples the chroma
    planes = frame.reformat(format="yuv444p16le", threads=1).to_ndarray()
    frame.colorspace = YCGCO
    y, cg, co = np.moveaxis(planes / np.float32(256) - np.array([0, 128, 128], np.float32), -1, 0)
    rgb = np.stack([y - cg + co, y + cg, y - cg - co], axis=-1)
    rgb = rgb / 255 if frame.color_range == FULL_RANGE else (rgb - 16) / 219
    return av.VideoFrame.from_ndarray((65535 * rgb.clip(0, 1)).round().astype(np.uint16), "rgb48le")
