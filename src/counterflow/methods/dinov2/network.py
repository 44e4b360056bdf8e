"""Frozen DINOv2 as a backbone."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from counterflow.layers.frozen import image_tokens
from counterflow.transfer.backbone import Backbone

PATCH = 14


@dataclass(frozen=True, kw_only=True)
class DinoConfig:
    encoder: str = "facebook/dinov2-small"
    frames: int = 3
    side: int = 168


class FrozenDino(Backbone):
    kind = "dinov2"

    def __init__(self, config: DinoConfig) -> None:
        super().__init__()
        self.config = config
        self.place = nn.Parameter(torch.zeros(0), requires_grad=False)  # remembers the device

    def prepare(self, clips: Tensor) -> Tensor:
        """The frames' mean class token, their mean patch, and then the middle frame's patches."""
        tokens = image_tokens(self.config.encoder, clips)
        means = torch.stack([tokens[:, :, 0].mean(1), tokens[:, :, 1:].mean((1, 2))], 1)
        return torch.cat([means, tokens[:, clips.shape[1] // 2, 1:]], 1).half()

    def pooled(self, prepared: Tensor) -> Tensor:
        return prepared[:, :2].flatten(1).float()

    def patches(self, prepared: Tensor) -> Tensor:
        return prepared[:, 2:].unflatten(1, (self.config.side // PATCH, -1)).float()


def load_official(name: str, options: str) -> FrozenDino | None:
    return FrozenDino(DinoConfig()) if name == FrozenDino.kind else None
