"""All that a recipe learns from: photographs and outlines for pseudo-motion, and real footage."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from counterflow.data.frame_buffer import Reel, load_reel, split_into_reels
from counterflow.data.labels import LabelCache
from counterflow.data.video_dataset import Footage, Shot
from counterflow.media.images import PHOTO_SIDE
from counterflow.synth.dice import Dice
from counterflow.synth.shapes import random_shapes
from counterflow.training.distributed import rank, rank_count
from counterflow.training.loop import Recipe, seeded

STILLS = 256  # at most, taken from a reel to serve as photographs


class Supply(NamedTuple):
    photos: Tensor  # uint8 [*,3,S,S]
    shapes: Tensor
    reel: Reel | None
    grain: float | None


class Material:
    """One photograph in twenty is held out, like the footage's own held-out shots. Either source may be missing.

    `grain` is the footage's noise, given when lessons should look like it and not vary their look.
    """

    def __init__(
        self,
        photos: Tensor | None,
        footage: Footage | None,
        labels: LabelCache | None = None,
        grain: float | None = None,
    ) -> None:
        # Noise that stays in a still would be texture to track, so noisy stills are shrunk.
        side = round(PHOTO_SIDE / min(2, max(1, (grain or 0) / 1.5)))
        self.photos = torch.empty(0, 3, side, side, dtype=torch.uint8) if photos is None else photos
        self.footage, self.labels, self.grain = footage, labels, grain
        self._kept_back = max(1, len(self.photos) // 20)
        self._reels = split_into_reels(footage, footage.training) if footage else [[]]
        self._training: dict[int, Supply] = {}
        self._held_out: Supply | None = None

    @property
    def origin(self) -> dict[str, Any]:
        return {
            "photographs": zlib.crc32(self.photos.numpy().tobytes()),
            "videos": self.footage.fingerprint() if self.footage else None,
            "teacher": self.labels.teacher if self.labels else None,
        }

    def training(self, step: int, shapes: int, device: torch.device) -> Supply:
        turn = step // self.footage.config.turn_steps if self.footage else 0
        number = (turn * rank_count() + rank()) % len(self._reels)
        if number not in self._training:
            self._training.clear()  # first, so that two reels are never held at once
            self._training[number] = self._supply(self.photos[self._kept_back :], self._reels[number], shapes, device)
        return self._training[number]

    def held_out(self, shapes: int, device: torch.device) -> Supply:
        if self._held_out is None:
            shots = split_into_reels(self.footage, self.footage.held_out)[0] if self.footage else []
            self._held_out = self._supply(self.photos[: self._kept_back], shots, shapes, device)
        return self._held_out

    def whole(self, shapes: int, device: torch.device) -> Supply:
        """Both parts together, or as much as memory holds: for scoring a model that learned from neither."""
        shots = split_into_reels(self.footage, self.footage.shots)[0] if self.footage else []
        return self._supply(self.photos, shots, shapes, device)

    def _supply(self, photos: Tensor, shots: Sequence[Shot], shapes: int, device: torch.device) -> Supply:
        photos, reel, dice = photos.to(device), None, Dice(0, device)
        if self.footage:
            reel = load_reel(self.footage, shots, self.labels, device)
            photos = torch.cat([photos, reel.stills(photos.shape[-1], min(STILLS, 4 * len(shots)))])
        outlines = [random_shapes(dice, 32) for _ in range(shapes // 32)]
        return Supply(photos, torch.cat(outlines or [photos.new_zeros(0)]), reel, self.grain)


class MaterialRecipe(Recipe):
    """A recipe that learns from `Material`, with a network that `build` makes from `config.model`."""

    build: Callable[[Any], nn.Module]

    def __init__(self, config: Any, material: Material) -> None:
        super().__init__()
        self.config, self.material, self.origin = config, material, material.origin
        with seeded(config.loop.seed):
            self.model = type(self).build(config.model)
