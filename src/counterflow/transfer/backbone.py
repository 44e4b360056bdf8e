"""The backbone: all that linear probes and fine-tuning know of any representation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from counterflow.devices import seeded
from counterflow.media.video import Video
from counterflow.media.windows import spread_frames
from counterflow.synth.dice import Dice

MAX_SHIFT_DIVISOR = 8  # `augment` shifts a clip by up to one part in this many of its side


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

    def augment(self, rng: Dice, prepared: Tensor) -> Tensor:
        """The clips, randomly shifted. Never mirrored, since a label may be a direction."""
        side = prepared.shape[2]
        reach = side // MAX_SHIFT_DIVISOR
        x, y = (rng.index(2 * reach + 1, 2, len(prepared), 1) - reach).unbind()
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

    def beside_untrained(self, score: Callable[[Self], dict[str, float]]) -> dict[str, dict[str, float]]:
        return {"trained": score(self), "untrained": score(self.untrained())}
