"""From any picture array to the one form used inside: uint8 RGB [H,W,3]."""

import numpy as np
from numpy.typing import ArrayLike

from counterflow.media.levels import Levels, fit_levels, measure_levels
from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_picture_size

# By the Orientation tag of TIFF and EXIF: whether to swap the axes, and then the direction of x and of y.
ORIENTATIONS = {
    2: (0, -1, 1),
    3: (0, -1, -1),
    4: (0, 1, -1),
    5: (1, 1, 1),
    6: (1, -1, 1),
    7: (1, -1, -1),
    8: (1, 1, -1),
}


def as_array(value: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is a {type(value).__name__} that cannot be read as an array ({error})") from error


def to_rgb(picture: ArrayLike, levels: Levels | None = None, name: str = "the frame") -> np.ndarray:
    """Grey, RGB or RGBA of any number type. All but uint8 is stretched, by its clip's `levels` or its own."""
    pixels = as_array(picture, name)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.dtype.kind not in "buif":
        raise InputError(f"{name} must be numbers shaped [H,W] or [H,W,3], not {pixels.dtype} {list(pixels.shape)}")
    check_picture_size(pixels.shape[1], pixels.shape[0], name)
    pixels = pixels[:, :, :3]
    if pixels.dtype != np.uint8:
        black, white = fit_levels(levels or measure_levels([pixels]), pixels)
        scaled = (pixels.astype(np.float32) - black) * (255 / (white - black))
        pixels = np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels)


def on_black(pixels: np.ndarray) -> np.ndarray:
    """[H,W,C] whose last channel is straight alpha, composited on black."""
    colour, alpha = pixels[:, :, :-1], pixels[:, :, -1:]
    opaque = 255 if pixels.dtype == np.uint8 else alpha.max() or 1  # deep samples need not fill their type
    return (colour * (alpha / opaque) + (0 if pixels.dtype.kind == "f" else 0.5)).astype(pixels.dtype)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    transpose, x_step, y_step = ORIENTATIONS.get(orientation, (0, 1, 1))
    return (pixels.swapaxes(0, 1) if transpose else pixels)[::y_step, ::x_step]
