"""Losses between a predicted frame and the real one. Both are RGB [B,3,L,L]."""

import torch.nn.functional as F
from torch import Tensor

from counterflow.methods.cwm.predictor import Hypotheses

LIKELIHOOD_SHARPNESS = 12.0  # log likelihood lost by a hypothesis with twice the error of another


def reconstruction_error(kind: str, predicted: Tensor, real: Tensor, mask: Tensor | None = None) -> Tensor:
    """The mean over pixels, or over the `mask` [B,1,L,L] ones. A smaller prediction meets a shrunken frame."""
    real = F.adaptive_avg_pool2d(real, predicted.shape[-1])
    mask = None if mask is None else F.adaptive_avg_pool2d(mask.float(), predicted.shape[-1])
    residual = predicted - real if mask is None else (predicted - real) * (mask > 0)
    if kind == "squared":
        error = residual.square()
    else:
        residual = residual / (real.std((2, 3), keepdim=True).mean(1, keepdim=True) + 0.03)
        residual = residual - 0.7 * F.interpolate(
            F.adaptive_avg_pool2d(residual, residual.shape[-1] // 8), residual.shape[-1], mode="bilinear"
        )
        error = ((residual.square().mean(1, keepdim=True) + 1e-4).sqrt() / 0.15).log1p()
    return error.mean() if mask is None else (error * mask).mean() / mask.mean()


def mixture_nll(hypotheses: Hypotheses, real: Tensor) -> Tensor:
    """The negative log likelihood of frame 1 under the mixture. A warp's gradient reaches a pixel; this reaches all."""
    real = F.adaptive_avg_pool2d(real, hypotheses.pictures.shape[-1])
    residual = F.avg_pool2d((hypotheses.pictures - real[:, None]).abs().mean(2), 4, 2, 1, count_include_pad=False)
    likelihood = (-LIKELIHOOD_SHARPNESS * (residual + 0.01).log2()).log_softmax(1).permute(0, 2, 3, 1)
    return -(hypotheses.log_probs + likelihood).logsumexp(-1).mean()
