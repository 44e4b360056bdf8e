"""MMCC's embedders and edges. No part of it is told a time or a place in the sequence."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.layers.mlp import mlp
from counterflow.methods.mmcc.config import FRAMES, MmccConfig

MASKED_LOGIT = -1e4  # a logit whose weight is exactly 0


class Embedded(NamedTuple):
    """N nodes of one modality, with any leading axes."""

    z: Tensor  # [...,N,D]
    key: Tensor  # [...,N,D], in the space that both modalities share
    valid: Tensor  # bool [...,N]: false for padding


class Embedder(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.mlp, self.to_key = mlp(channels, 2 * width, width), nn.Linear(width, width)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))

    def standardise(self, features: Tensor) -> Tensor:
        return (features.to(self.mean) - self.mean) / self.spread

    def forward(self, standardised: Tensor, valid: Tensor) -> Embedded:
        z = _normalise(self.mlp(standardised))
        return Embedded(z, _normalise(self.to_key(z * z.shape[-1] ** 0.5)), valid)


class MmccNetwork(nn.Module):
    def __init__(self, config: MmccConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.frames, self.text = Embedder(config.image_width, width), Embedder(config.text_width, width)
        self.fuse = mlp(2 * width, 2 * width, width)
        self.forwards, self.backwards = mlp(width, 2 * width, width), mlp(width, 2 * width, width)

    @property
    def device(self) -> torch.device:
        return self.frames.mean.device

    def embedder(self, modality: int) -> Embedder:
        return (self.frames, self.text)[modality]

    def embed(self, modality: int, features: Tensor) -> Embedded:
        """From frozen `features` [N,C], with no padding."""
        standardised = self.embedder(modality).standardise(features)
        return self.embedder(modality)(standardised, torch.ones_like(standardised[..., 0], dtype=torch.bool))

    def attend(self, query: Tensor, nodes: Embedded, allowed: Tensor | bool = True) -> Tensor:
        """The log probability [...,Q,N] of each node being the end of the edge `query` [...,Q,D]."""
        logits = query @ nodes.key.mT / self.config.temperature
        return logits.masked_fill(~(nodes.valid[..., None, :] & allowed), MASKED_LOGIT).log_softmax(-1)

    def counterpart(self, key: Tensor, others: Embedded) -> Tensor:
        return self.attend(key, others).exp() @ others.z

    def state(self, modality: int, own: Tensor, counterpart: Tensor | None = None) -> Tensor:
        """A lone node stands in for its own counterpart."""
        pair = [own, own if counterpart is None else counterpart]
        return _normalise(self.fuse(torch.cat(pair if modality == FRAMES else pair[::-1], -1) * own.shape[-1] ** 0.5))

    def edge(self, state: Tensor, forward: bool) -> Tensor:
        """Where a state points, in the shared space."""
        return _normalise((self.forwards if forward else self.backwards)(state * state.shape[-1] ** 0.5))

    def transitions(self, modality: int, nodes: Embedded) -> Tensor:
        """[N,N]: how well each column follows each row, by one's forward edge and the other's backward one."""
        state, others = self.state(modality, nodes.z), ~torch.eye(len(nodes.z), dtype=torch.bool, device=self.device)
        ahead, behind = (self.attend(self.edge(state, forward), nodes, others) for forward in (True, False))
        return ahead + behind.T


def _normalise(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1)
