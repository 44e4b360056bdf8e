"""Checking a point against its query under any rotation, by correlating pixels on rings (a polar transform)."""

import math
from functools import cache

import torch
from torch import Tensor

from counterflow.layers.sampling import sample_patches, window_offsets
from counterflow.methods.fast.network import only_frame

RADII = (1.5, 3.5, 6.0, 9.0)  # working pixels
ANGLES = 24
SIDE = 23
NOISE = 3.0  # grey levels of contrast, below which all patches are alike
DRIFT_SHARE = 0.5  # of each step's variance, which the next step inherits
MAX_DRIFT = 50.0  # working pixels of drift, at most, at a similarity of 0


def polar_patches(image: Tensor, xy: Tensor) -> Tensor:
    """Zero-mean colours [N,3*rings,angles] round each of `xy` [N,2], in one uint8 `image` [1,H,W,3]."""
    patches = sample_patches(image, only_frame(xy), xy, SIDE)
    rings = patches.flatten(1, 2).mT @ _polar_weights(xy.device)
    return (rings - rings.mean((1, 2), keepdim=True)).view(len(xy), -1, ANGLES)


def rotated_similarity(source: Tensor, target: Tensor) -> Tensor:
    """[N,angles], at most 1: SSIM's structure and contrast terms, with `source` turned by each angle."""
    product = torch.fft.irfft((torch.fft.rfft(source).conj() * torch.fft.rfft(target)).mean(1), ANGLES) / ANGLES
    energy = (source.square() + target.square()).mean((1, 2))[:, None]
    return (2 * product + NOISE**2) / (energy + NOISE**2)


def accumulate_drift(variance: Tensor, step_variance: Tensor, similarity: Tensor) -> Tensor:
    """Errors add up as in a random walk, but a point that looks like its query has not gone far."""
    return torch.minimum(variance + DRIFT_SHARE * step_variance, (MAX_DRIFT * (1 - similarity).square()).square())


@cache
def _polar_weights(device: torch.device) -> Tensor:
    """[SIDE*SIDE,rings*angles]: each sample is a Gaussian mean, which is wider on the outer rings."""
    radius, angle = torch.tensor(RADII)[:, None], torch.arange(ANGLES) * math.tau / ANGLES
    centres = torch.stack([radius * angle.cos(), radius * angle.sin()], -1).flatten(0, 1)
    sigma = (0.6 + 0.1 * radius).repeat_interleave(ANGLES)
    weights = (-(torch.cdist(window_offsets(SIDE), centres) / sigma).square() / 2).softmax(0)
    return (weights * (weights > 1e-5)).to(device)
