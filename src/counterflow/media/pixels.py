"""From any picture array to the one form used inside: uint8 RGB [H,W,3]."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_picture_size

Levels = tuple[float, float]


def as_array(value: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is a {type(value).__name__} that cannot be read as an array ({error})") from error


def measure_levels(samples: Iterable[np.ndarray]) -> Levels:
    """The values to show as black and white, one pair for a whole clip.

    Cameras fill 10 or 12 of a file's 16 bits, so the type's own range would leave the picture black.
    """
    low, high, floating = np.inf, -np.inf, False
    for sample in samples:
        values = sample[np.isfinite(sample)].astype(np.float32)
        if values.size:
            darkest, brightest = np.percentile(values, [0.01, 99.99])  # not the odd hot pixel
            low, high, floating = min(low, darkest), max(high, brightest), sample.dtype.kind == "f"
    if floating and low >= 0 and 0.5 < high <= 1:
        return 0.0, 1.0
    return (float(low), float(high)) if high > low else (0.0, 255.0)


def to_rgb(picture: ArrayLike, levels: Levels | None = None, name: str = "the frame") -> np.ndarray:
    """Grey, RGB or RGBA of any number type. `levels` applies to all but uint8, and defaults to its own."""
    pixels = as_array(picture, name)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.dtype.kind not in "buif":
        raise InputError(f"{name} must be numbers shaped [H,W] or [H,W,3], not {pixels.dtype} {list(pixels.shape)}")
    check_picture_size(pixels.shape[1], pixels.shape[0], name)
    pixels = pixels[:, :, :3]
    if pixels.dtype != np.uint8:
        black, white = levels or measure_levels([pixels])
        scaled = (pixels.astype(np.float32) - black) * (255 / (white - black))
        pixels = np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels)
