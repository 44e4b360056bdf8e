"""The whole picture's shift from one frame to the next, by phase correlation (Kuglin and Hines, 1975)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.devices import vector
from counterflow.layers.sampling import window_offsets

REDUCTION = 4
DOMINANCE = 2.0  # the peak must be this many times the next, which it is not for a repeating pattern or a cut


def phase_spectrum(image: Tensor) -> Tensor:
    """Of one uint8 picture [1,H,W,3]."""
    grey = F.avg_pool2d(image[..., 1].float(), REDUCTION)[0]
    rows, columns = (torch.hann_window(side + 2, periodic=False, device=image.device)[1:-1] for side in grey.shape)
    return torch.fft.rfft2((grey - grey.mean()) * rows[:, None] * columns).sgn()


def camera_shift(previous: Tensor, current: Tensor) -> Tensor | None:
    """(x, y) in pixels between two `phase_spectrum`s, or None if no one shift stands out."""
    correlation = torch.fft.fftshift(torch.fft.irfft2(current * previous.conj()))
    height, width = correlation.shape
    y, x = divmod(int(correlation.argmax()), width)
    correlation = correlation.roll((2 - y, 2 - x), (0, 1))
    peak = correlation[1:4, 1:4].clamp(min=0).flatten()
    correlation[:5, :5] = 0
    if peak.max() <= DOMINANCE * correlation.max():
        return None
    offset = peak @ window_offsets(3, device=peak.device) / peak.sum()
    return REDUCTION * (offset + vector(x - width // 2, y - height // 2, device=peak.device))
