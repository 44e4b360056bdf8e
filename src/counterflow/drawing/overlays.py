"""Coarse maps laid over pictures."""

import numpy as np
from PIL import Image

GLOW = (255, 70, 20)
DIMMING = 0.65


def glow(rgb: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The picture dimmed, and lit up where `heat` [h,w], from 0 to 1, is high."""
    picture, strength = Image.fromarray(rgb), Image.fromarray((190 * heat.clip(0, 1)).astype(np.uint8))
    lit = picture.point([round(DIMMING * level) for level in range(256)] * 3)
    lit.paste(GLOW, mask=strength.resize(picture.size, Image.Resampling.BILINEAR))
    return np.asarray(lit)
