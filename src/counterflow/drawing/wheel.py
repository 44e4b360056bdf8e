"""Flow as colour, on Middlebury's wheel (Baker et al., 2011): hue is direction, and white is still."""

import numpy as np

HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
HUE_PLACES = np.cumsum([0, 15, 6, 4, 11, 13, 6])
SMALLEST_SCALE = 2.0  # so that the noise of a still scene is not blown up to full colour


def flow_scale(uv: np.ndarray) -> float:
    """The length, in pixels, to draw at full colour."""
    return max(SMALLEST_SCALE, float(np.percentile(np.linalg.norm(uv[::2, ::2], axis=-1), 99)))


def draw_flow(uv: np.ndarray, scale: float | None = None) -> np.ndarray:
    """uint8 RGB for flow [H,W,2]. Flow longer than `scale` is darkened."""
    u, v = uv[..., 0], uv[..., 1]
    place = (np.arctan2(-v, -u) / np.pi + 1) * 27
    hue = np.stack([np.interp(place, HUE_PLACES, channel) for channel in HUES.T], -1)
    length = np.hypot(u, v)[..., None] / (scale or flow_scale(uv))
    return (255 * np.where(length <= 1, 1 - length * (1 - hue), 0.75 * hue)).astype(np.uint8)
