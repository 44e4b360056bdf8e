"""Markers to put on frame 0. Each takes normalised frames [B,3,L,L], pixels `at` [B,2] and their tokens [B,D]."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from counterflow.devices import vector
from counterflow.layers.colours import denormalise, normalise
from counterflow.methods.cwm.config import ProbeConfig

COLOURS = {"red": (1.0, 0.0, 0.0), "green": (0.0, 1.0, 0.0)}


class Probe(Protocol):
    @property
    def offset(self) -> float:
        """Of its middle from the pixel that it is put at, along both axes."""

    def __call__(self, frames: Tensor, at: Tensor, tokens: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class SquareProbe:
    """The fixed marker of the first counterfactual world models."""

    colour: str
    side: int
    painted: bool = True

    @property
    def offset(self) -> float:
        return 0 if self.side % 2 else -0.5

    def __call__(self, frames: Tensor, at: Tensor, tokens: Tensor) -> Tensor:
        inside = place(frames.new_ones(len(frames), 1, 1, 1), at, frames.shape[-1], self.side) > 0
        colour = vector(*COLOURS[self.colour], device=frames.device)[:, None, None]
        return torch.where(inside, normalise(colour if self.painted else denormalise(frames) + colour), frames)


class Gaussian(NamedTuple):
    """One Gaussian for each colour: every part is [B,3]."""

    row: Tensor
    column: Tensor
    row_sigma: Tensor
    column_sigma: Tensor
    correlation: Tensor
    amplitude: Tensor


class GaussianProbe(nn.Module):
    """Opt-CWM's marker: an MLP shapes it to suit what the predictor sees at the point."""

    def __init__(self, config: ProbeConfig, token_width: int, scale: int) -> None:
        super().__init__()
        self.config, self.scale, width = config, scale, config.probe_width
        self.offset = (scale - 1) / 2  # it learns to centre itself at a scale of 1
        self.mlp = nn.Sequential(
            *(nn.Linear(token_width, width), nn.LayerNorm(width), nn.ReLU()),
            *(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()),
            *(nn.Linear(width, 18), nn.LayerNorm(18), nn.Tanh()),
        )

    def forward(self, frames: Tensor, at: Tensor, tokens: Tensor) -> Tensor:
        return frames + place(self.render(self.shape(tokens)), at, frames.shape[-1], self.scale)

    def shape(self, tokens: Tensor) -> Gaussian:
        half = self.config.probe_side / 2
        row, column, *sigmas, correlation, amplitude = self.mlp(tokens.float()).unflatten(-1, (3, 6)).unbind(-1)
        row_sigma, column_sigma = (1 + (sigma + 1) * (half - 1) / 2 for sigma in sigmas)
        return Gaussian(
            row * half, column * half, row_sigma, column_sigma, 0.98 * correlation, amplitude * self.config.amplitude
        )

    def render(self, gaussian: Gaussian) -> Tensor:
        """[B,3,P,P], each colour peaking at its amplitude."""
        side = self.config.probe_side
        row, column, row_sigma, column_sigma, correlation, amplitude = (part[..., None, None] for part in gaussian)
        steps = torch.linspace(-side / 2, side / 2, side, device=row.device)
        down, across = (steps[:, None] - row) / row_sigma, (steps - column) / column_sigma
        exponent = -(down.square() - 2 * correlation * down * across + across.square()) / (2 * (1 - correlation**2))
        return amplitude * (exponent - exponent.amax((-2, -1), keepdim=True)).exp()


def place(patches: Tensor, at: Tensor, side: int, scale: int) -> Tensor:
    """`patches` [B,C,P,P], enlarged by `scale` and centred `at` [B,2], on blank pictures [B,C,side,side]."""
    size = patches.shape[-1]
    offset = torch.arange(side, device=at.device) - (at - size * scale // 2)[..., None]
    columns, rows = (offset[..., None] // scale == torch.arange(size, device=at.device)).float().split(1, 1)
    return rows @ patches @ columns.mT
