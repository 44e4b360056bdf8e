"""How a predicted frame is marked against the real one. Both are RGB [B,3,L,L]."""

import torch.nn.functional as F
from torch import Tensor

from counterflow.methods.cwm.predictor import Choice

FUSSINESS = 12.0  # log likelihood lost by a picture that misses twice as much as another


def reconstruction_error(kind: str, predicted: Tensor, real: Tensor, counted: Tensor | None = None) -> Tensor:
    """The mean over pixels, or over the `counted` [B,1,L,L] ones. A smaller prediction meets a shrunken frame."""
    real = F.adaptive_avg_pool2d(real, predicted.shape[-1])
    counted = None if counted is None else F.adaptive_avg_pool2d(counted.float(), predicted.shape[-1])
    miss = predicted - real if counted is None else (predicted - real) * (counted > 0)
    if kind == "squared":
        error = miss.square()
    else:
        miss = miss / (real.std((2, 3), keepdim=True).mean(1, keepdim=True) + 0.03)
        miss = miss - 0.7 * F.interpolate(
            F.adaptive_avg_pool2d(miss, miss.shape[-1] // 8), miss.shape[-1], mode="bilinear"
        )
        error = ((miss.square().mean(1, keepdim=True) + 1e-4).sqrt() / 0.15).log1p()
    return error.mean() if counted is None else (error * counted).mean() / counted.mean()


def choice_surprise(choice: Choice, real: Tensor) -> Tensor:
    """How unlikely frame 1 is under the mixture of pictures. A warp's gradient reaches a pixel; this reaches all."""
    real = F.adaptive_avg_pool2d(real, choice.pictures.shape[-1])
    miss = F.avg_pool2d((choice.pictures - real[:, None]).abs().mean(2), 4, 2, 1, count_include_pad=False)
    likelihood = (-FUSSINESS * (miss + 0.01).log2()).log_softmax(1).permute(0, 2, 3, 1)
    return -(choice.belief + likelihood).logsumexp(-1).mean()
