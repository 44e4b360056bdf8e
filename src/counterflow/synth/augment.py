"""Photometric augmentation: lighting, blur, sensor noise and compression. None of it moves anything."""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from counterflow.layers.sampling import window_offsets
from counterflow.synth.dice import Dice
from counterflow.synth.motion import smooth_noise


def blur(images: Tensor, streak: Tensor, defocus: Tensor, size: int) -> Tensor:
    """Blur each of `images` [N,C,H,W] along its `streak` [N,2] and by a Gaussian of `defocus` [N] px."""
    count, channels, height, width = images.shape
    offsets = window_offsets(size, device=images.device)
    round_part = defocus[:, None, None] ** 2 * torch.eye(2, device=images.device)
    covariance = streak[:, :, None] * streak[:, None] / 12 + round_part
    kernels = (-0.5 * (offsets @ torch.linalg.inv_ex(covariance).inverse * offsets).sum(-1)).softmax(-1)
    kernels = (kernels * (kernels > 1e-6)).repeat_interleave(channels, 0)  # denormals are slow
    padded = F.pad(images, [size // 2] * 4, mode="replicate").flatten(0, 1)[None]
    blurred = F.conv2d(padded, kernels.view(-1, 1, size, size), groups=count * channels)
    return blurred.view(count, channels, height, width)


def augment(rng: Dice, frames: Tensor, times: Tensor, noise_std: float | None = None) -> Tensor:
    """From clean frames [B,T,3,H,W] in [0, 1] to augmented uint8 ones [B,T,H,W,3]."""
    scenes, length, _, height, width = frames.shape
    each = (scenes, 1, 1, 1, 1)
    light = smooth_noise(rng, times, 1, 36).view(-1, 1, 6, 6)
    light = F.interpolate(light, (height, width), mode="bilinear").view(scenes, length, 1, height, width)
    flicker = rng.log_uniform(0.002, 0.05, *each) * rng.normal(scenes, length, 1, 1, 1)
    frames = frames * (rng.log_uniform(0.01, 0.35, *each) * light + flicker).exp()
    frames = torch.lerp(frames, frames.mean(2, keepdim=True), rng.chance(0.12, *each).float())
    exposure = rng.log_uniform(0.3, 30, *each).clamp(max=1) if noise_std is None else 1
    noise = rng.normal(scenes, length, 1, height, width)
    noise *= rng.log_uniform(0.2, 5, *each) if noise_std is None else noise_std * rng.log_uniform(0.7, 1.4, *each)
    frames = frames.clamp(0, 1) * (exposure * 255) + noise
    step = rng.log_uniform(0.3, 14, scenes, 1, 1, 1, 1, 1, 1)
    frames = _quantise_blocks(frames, step).round().clamp(0, 255)
    return frames.to(torch.uint8).permute(0, 1, 3, 4, 2).contiguous()


def _quantise_blocks(frames: Tensor, step: Tensor) -> Tensor:
    """Round the cosine transform of 8x8 blocks, as JPEG and video codecs do."""
    height, width = frames.shape[-2:]
    k = torch.arange(8, device=frames.device)
    basis = F.normalize(torch.cos(math.pi / 8 * k[:, None] * (k + 0.5)), dim=1)
    basis = torch.kron(basis, basis)
    padded = F.pad(frames, (0, -width % 8, 0, -height % 8))
    blocks = rearrange(padded, "b t c (h i) (w j) -> b t c h w (i j)", i=8, j=8)
    steps = step[..., 0] * (1 + (k[:, None] + k).flatten() / 7)
    blocks = ((blocks @ basis.T / steps).round() * steps) @ basis
    return rearrange(blocks, "b t c h w (i j) -> b t c (h i) (w j)", i=8)[..., :height, :width]
