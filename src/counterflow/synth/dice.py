"""Seeded random tensors on one device."""

import math

import torch
from torch import Tensor


class Dice:
    def __init__(self, seed: int, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.generator = torch.Generator(self.device).manual_seed(seed)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device, generator=self.generator)

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def index(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, device=self.device, generator=self.generator)

    def direction(self, *shape: int) -> Tensor:
        """Unit vectors [*shape,2]."""
        angle = self.uniform(0, math.tau, *shape)
        return torch.stack([angle.cos(), angle.sin()], -1)

    def dropout(self, values: Tensor, share: float) -> Tensor:
        """Like `F.dropout`, whose own random numbers a resumed run could not repeat."""
        return values * ~self.chance(share, *values.shape) / (1 - share)

    def choose(self, weights: Tensor, count: int) -> Tensor:
        """Indices of `count` different entries in each row, with odds given by `weights`."""
        return torch.multinomial(weights, count, generator=self.generator)
