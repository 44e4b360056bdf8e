"""Small fully connected blocks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class StateUpdate(nn.Module):
    """A residual update of a state from itself and from new evidence."""

    def __init__(self, state: int, evidence: int, hidden: int) -> None:
        super().__init__()
        self.expand = nn.Linear(state + evidence, hidden)
        self.project = nn.Linear(hidden, state)

    def forward(self, state: Tensor, *evidence: Tensor) -> Tensor:
        inputs = torch.cat([F.rms_norm(state, state.shape[-1:]), *evidence], -1)
        return state + self.project(F.silu(self.expand(inputs)))
