"""The backbone: all that probing and fine-tuning know of any representation."""

from abc import ABC, abstractmethod
from typing import Any, Self

import torch
from torch import Tensor, nn

from counterflow.media.video import Video
from counterflow.media.windows import spread_frames
from counterflow.synth.dice import Dice
from counterflow.training.loop import seeded

JOG = 8  # `vary` moves a clip by up to one part in this many of its side


class Backbone(nn.Module, ABC):
    """A network built from its `config` alone, which takes clips of `config.frames` squares of `config.side`."""

    kind: str
    config: Any

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self, clips: Tensor) -> Tensor:
        """The work on uint8 clips [B,T,S,S,3] that fine-tuning does not change, and so need not repeat."""
        return clips

    @torch.no_grad()
    def prepare_video(self, video: Video) -> Tensor:
        """One clip for the whole video, with its frames evenly spaced. An image is a clip that stands still."""
        clip = spread_frames(video, self.config.frames, self.config.side)
        return self.prepare(torch.tensor(clip, device=self.device)[None])[0]

    def vary(self, dice: Dice, prepared: Tensor) -> Tensor:
        """The same clips, seen a little differently. Never mirrored, since a label may be a direction."""
        side = prepared.shape[2]
        x, y = (dice.index(2 * (side // JOG) + 1, 2, len(prepared), 1) - side // JOG).unbind()
        cells = torch.arange(side, device=prepared.device)
        moved = prepared.take_along_dim((cells + y).clamp(0, side - 1)[:, None, :, None, None], 2)
        return moved.take_along_dim((cells + x).clamp(0, side - 1)[:, None, None, :, None], 3)

    @abstractmethod
    def pooled(self, prepared: Tensor) -> Tensor:
        """One vector [B,D] for each clip."""

    @abstractmethod
    def patches(self, prepared: Tensor) -> Tensor:
        """A map [B,h,w,D] of each clip's middle frame."""

    def untrained(self) -> Self:
        """The control for every result: the same network, as it was before it learned anything."""
        with seeded(0):
            return type(self)(self.config).to(self.device).train(self.training)
