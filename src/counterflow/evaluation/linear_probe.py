"""Linear probes: ridge regression, with the penalty chosen by leave-one-out cross-validation."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

PENALTIES = torch.logspace(-4, 2, 13).tolist()  # for each row of standardised features
INVERSE_TEMPERATURES = torch.logspace(0, 2, 25).tolist()


class LinearProbe(NamedTuple):
    weight: Tensor  # [K,D]
    bias: Tensor  # [K]

    def __call__(self, features: Tensor) -> Tensor:
        return F.linear(features.float(), self.weight, self.bias)


def fit_regression(features: Tensor, targets: Tensor) -> LinearProbe:
    """From `features` [N,D] to `targets` [N,K]."""
    return _ridge(features, targets)[0]


def fit_classifier(features: Tensor, labels: Tensor, classes: int) -> LinearProbe:
    """From `features` [N,D] to logits for `labels` [N], scaled so that left-out rows get fair probabilities."""
    probe, left_out = _ridge(features, F.one_hot(labels, classes))
    scale = min(INVERSE_TEMPERATURES, key=lambda scale: F.cross_entropy(scale * left_out, labels).item())
    return LinearProbe(scale * probe.weight, scale * probe.bias)


def standardised_error(features: Tensor, targets: Tensor) -> float:
    """Fit on the first three quarters, and score on the rest. Answering the training mean scores about 1."""
    cut = len(features) * 3 // 4
    scaled = (targets - targets[:cut].mean(0)) / targets[:cut].std(0)
    return F.mse_loss(fit_regression(features[:cut], scaled[:cut])(features[cut:]), scaled[cut:]).item()


def _ridge(features: Tensor, targets: Tensor) -> tuple[LinearProbe, Tensor]:
    """The probe, and what it would have answered for each row had that row been left out."""
    x, y = features.cpu().double(), targets.cpu().double()  # MPS has no float64
    mean, std, target_mean = x.mean(0), x.std(0, correction=0).clamp(min=1e-6), y.mean(0)
    u, singular, vh = torch.linalg.svd((x - mean) / std, full_matrices=False)
    projected = u.T @ (y - target_mean)

    def left_out_errors(penalty: float) -> Tensor:
        kept = singular**2 / (singular**2 + penalty * len(x))
        return (y - target_mean - (u * kept) @ projected) / (1 - 1 / len(x) - u.square() @ kept)[:, None]

    best = min(
        PENALTIES, key=lambda penalty: (left_out_errors(penalty).square().mean(0) / (y.var(0) + 1e-12)).sum().item()
    )
    weight = (projected.T * (singular / (singular**2 + best * len(x)))) @ vh / std
    parts = weight, target_mean - weight @ mean, y - left_out_errors(best)
    weight, bias, left_out = (part.float().to(features.device) for part in parts)
    return LinearProbe(weight, bias), left_out
