"""Teaching one encoder to predict hidden patches, in its own frame and in others."""

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.methods.w2rep.clips import SHAPES, mixed_clips
from counterflow.methods.w2rep.config import W2RepTraining
from counterflow.methods.w2rep.masks import draw_masks
from counterflow.methods.w2rep.network import W2RepNetwork, pick_frames
from counterflow.methods.w2rep.scores import identify_frames
from counterflow.synth.dice import Dice
from counterflow.training.material import Material, MaterialRecipe

TARGETS = 4  # the source frame, and three others
CONTEXT_PENALTY = 1e-4


class W2RepRecipe(MaterialRecipe):
    kind = "w2rep"
    build = W2RepNetwork
    model: W2RepNetwork
    config: W2RepTraining

    def __init__(self, config: W2RepTraining, material: Material) -> None:
        super().__init__(config, material)
        self.model.target.requires_grad_(False)
        self.spares_weights = config.model.variant in ("zero-context", "same-frame-only")

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        model, config, dice = self.model, self.config.model, Dice(seed, self.device)
        supply = self.material.training(step, SHAPES, self.device)
        clips = mixed_clips(dice, supply, config, self.config.clips, self.config.real_share)
        masks = draw_masks(dice, len(clips), config.grid, config.mask_blocks)
        frames = dice.choose(torch.ones(clips.shape[:2], device=self.device), TARGETS)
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
        for slow, quick in zip(self.model.target.parameters(), self.model.student.parameters(), strict=True):
            slow.lerp_(quick, (1 - self.config.momentum) * (1 - progress))

    def check(self) -> dict[str, float]:
        found = identify_frames(self.model, self.material.held_out(SHAPES, self.device), self.config.check_clips)
        wanted = ("identification", "with_other_context", "cosine_between_videos", "effective_rank")
        return {f"{kind}_{name}": result.scores[name] for kind, result in found.items() for name in wanted}
