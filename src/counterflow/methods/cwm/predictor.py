"""What the counterfactual program knows of a next-frame predictor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from counterflow.methods.cwm.config import PredictorConfig


class Hypotheses(NamedTuple):
    """K coarse candidates for frame 1, and their probabilities in each cell."""

    pictures: Tensor  # [B,K,3,2h,2w]
    log_probs: Tensor  # [B,h,w,K] log probabilities


class Prediction(NamedTuple):
    frame: Tensor  # [B,3,L,L] frame 1 as RGB in [0, 1], with zeros in the patches that were revealed
    tokens: Tensor  # [B,g,g,D] the encoding of each patch of frame 0
    drafts: Sequence[Tensor] = ()  # intermediate predictions of frame 1, of any size, for auxiliary losses
    choices: Sequence[Hypotheses] = ()
    roughness: Tensor | None = None  # of the displacements behind them


class Predictor(nn.Module, ABC):
    config: PredictorConfig
    token_width: int
    bytes_per_pass: int  # about its peak for one pair, without gradients

    @abstractmethod
    def forward(self, frames: Tensor, hidden: Tensor) -> Prediction:
        """From normalised `frames` [B,2,3,L,L] under masks [B,2,g,g] that all hide as many patches."""


def resize(images: Tensor, size: tuple[int, int], antialias: bool = False) -> Tensor:
    """Bilinear, for [...,C,H,W]."""
    if images.shape[-2:] == size:
        return images
    resized = F.interpolate(images.reshape(-1, *images.shape[-3:]), size, mode="bilinear", antialias=antialias)
    return resized.unflatten(0, images.shape[:-3]) if images.ndim > 3 else resized[0]


def assemble(patches: Tensor, grid: int) -> Tensor:
    """From each patch's pixels [B,g*g,p*p*3] to pictures [B,3,L,L]."""
    side = round((patches.shape[-1] / 3) ** 0.5)
    return rearrange(patches, "b (h w) (i j c) -> b c (h i) (w j)", h=grid, i=side, c=3)
