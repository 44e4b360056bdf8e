"""Muon (Jordan et al., 2024) for weight matrices, Adam for the rest.

`torch.optim.Muon` takes no convolution kernels and always works in bfloat16, which most CPUs emulate slowly.
"""

import torch
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

from counterflow.training.config import LoopConfig

MOMENTUM = 0.92


class Muon(torch.optim.Optimizer):
    """Momentum made orthogonal, and scaled to the size of an Adam update so that both share one rate."""

    def __init__(self, parameters: ParamsT, lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = _orthogonalise(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.view(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def make_optimizers(model: nn.Module, loop: LoopConfig) -> list[torch.optim.Optimizer]:
    def is_matrix(weight: Tensor) -> bool:
        return weight.ndim > 1 and min(weight.flatten(1).shape) >= 16

    trained = [weight for weight in model.parameters() if weight.requires_grad]
    # As groups, since torch refuses an empty list of weights, and a narrow network has no matrix.
    matrices, others = ([{"params": [w for w in trained if is_matrix(w) == kind]}] for kind in (True, False))
    rate, decay = loop.learning_rate, loop.weight_decay
    if loop.optimizer == "adamw":
        groups = ((matrices, decay), (others, 0))
        return [torch.optim.AdamW(weights, rate, (0.9, 0.95), weight_decay=decay) for weights, decay in groups]
    return [Muon(matrices, rate, decay), torch.optim.Adam(others, rate, betas=(0.9, 0.98))]


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1 with Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T.contiguous()
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
