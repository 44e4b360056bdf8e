"""Training one encoder to predict masked patches, in its own frame and in others."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.training_data import TrainingData
from counterflow.methods.w2rep.clips import mixed_clips
from counterflow.methods.w2rep.config import W2RepTraining
from counterflow.methods.w2rep.masks import draw_masks
from counterflow.methods.w2rep.network import W2RepNetwork, pick_frames
from counterflow.methods.w2rep.scores import identify_frames
from counterflow.synth.dice import Dice
from counterflow.training.config import Run
from counterflow.training.material import MaterialRecipe

TARGETS = 4  # the source frame, and three others
CONTEXT_PENALTY = 1e-4


class W2RepRecipe(MaterialRecipe):
    kind = "w2rep"
    build = W2RepNetwork
    num_shapes = 128
    model: W2RepNetwork
    config: W2RepTraining

    def __init__(self, config: W2RepTraining, data: TrainingData) -> None:
        super().__init__(config, data)
        self.model.target.requires_grad_(False)
        self.find_unused_parameters = config.model.variant in ("zero-context", "same-frame-only")

    @classmethod
    def from_paths(cls, config: W2RepTraining, paths: Sequence[Path], run: Run) -> Self:
        return cls(config, TrainingData.read(paths, config.footage, config.real_share == 1))

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        model, config, rng = self.model, self.config.model, Dice(seed, self.device)
        clips = mixed_clips(rng, self.train_split(step), config, self.config.clips, self.config.real_share)
        masks = draw_masks(rng, len(clips), config.grid, config.mask_blocks)
        frames = rng.choose(torch.ones(clips.shape[:2], device=self.device), TARGETS)
        source, targets = model.source(clips, frames[:, 0], masks), model.targets(pick_frames(clips, frames), masks)
        losses = {}
        if config.variant != "cross-frame-only":
            losses["same_frame"] = F.smooth_l1_loss(model.predict_same(source, masks), targets[:, :1]) / TARGETS
        if config.variant != "same-frame-only":
            context = model.context(clips, masks)
            across = model.predict_across(source, context, frames[:, 1:] - frames[:, :1], masks)
            losses["cross_frame"] = F.smooth_l1_loss(across, targets[:, 1:]) * (TARGETS - 1) / TARGETS
            losses["context_size"] = CONTEXT_PENALTY * context.square().mean()
        return losses

    @torch.no_grad()
    def after_step(self, progress: float) -> None:
        for target, student in zip(self.model.target.parameters(), self.model.student.parameters(), strict=True):
            target.lerp_(student, (1 - self.config.momentum) * (1 - progress))

    def check(self) -> dict[str, float]:
        found = identify_frames(self.model, self.val_split(), self.config.check_clips)
        wanted = ("identification", "with_other_context", "cosine_between_videos", "effective_rank")
        return {f"{kind}_{name}": result.scores[name] for kind, result in found.items() for name in wanted}
