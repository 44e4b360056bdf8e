"""Teaching a predictor to fill in frame 1. It is told nothing but pixels, on pseudo-motion too."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor

from counterflow.devices import mixed_precision
from counterflow.layers.colours import normalise
from counterflow.methods.cwm.losses import choice_surprise, reconstruction_error
from counterflow.methods.cwm.masks import draw_masks, mask_pixels
from counterflow.methods.cwm.network import CwmNetwork, build_predictor
from counterflow.methods.cwm.pairs import make_pairs
from counterflow.methods.cwm.predictor import Prediction
from counterflow.methods.cwm.training_config import PredictorTraining
from counterflow.synth.dice import Dice
from counterflow.training.loop import Recipe, seeded
from counterflow.training.material import Material, Supply


class PredictorRecipe(Recipe):
    kind = "cwm"
    model: CwmNetwork
    config: PredictorTraining

    def __init__(self, config: PredictorTraining, material: Material) -> None:
        super().__init__()
        self.config, self.material, self.origin = config, material, material.origin
        with seeded(config.loop.seed):
            self.model = CwmNetwork(build_predictor(config.model))

    def describe(self) -> dict[str, Any]:
        return self.model.describe()

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        supply = self.material.training(step, self.config.data.shapes, self.device)
        frames, hidden, prediction = self._predict(seed, supply)
        errors = [reconstruction_error(self.config.loss, one, frames[:, 1], hidden) for one in prediction.drafts]
        losses = {"hidden": reconstruction_error(self.config.loss, prediction.frame, frames[:, 1], hidden)}
        if errors:
            losses["drafts"] = 2 * torch.stack(errors).mean()
        if surprises := [choice_surprise(choice, frames[:, 1]) for choice in prediction.choices]:
            losses["choices"] = 0.25 * torch.stack(surprises).mean()
        if prediction.roughness is not None:
            losses["roughness"] = self.config.smoothness * prediction.roughness
        return losses

    def check(self) -> dict[str, float]:
        supply, batches = self.material.held_out(self.config.data.shapes, self.device), self.config.data.check_batches
        scores = Counter[str]()
        for seed in range(batches):
            frames, hidden, prediction = self._predict(seed, supply)
            for name, frame in (("squared_error", prediction.frame), ("squared_error_of_frame_0", frames[:, 0])):
                scores.update({name: reconstruction_error("squared", frame, frames[:, 1], hidden).item() / batches})
        return dict(scores)

    def _predict(self, seed: int, supply: Supply) -> tuple[Tensor, Tensor, Prediction]:
        dice, shape, masks = Dice(seed, self.device), self.config.model, self.config.masks
        frames = make_pairs(dice, supply, self.config.data, shape.side).frames
        hidden = draw_masks(dice, len(frames), shape.grid, masks.share(seed), masks.mask)
        specks = [_specks(dice, len(frames), shape.side, self.config.specks)] if shape.form == "transport" else []
        with mixed_precision(self.device):
            prediction = self.model.predictor(normalise(frames), hidden, *specks)
        return frames, mask_pixels(hidden[:, 1], shape.patch), prediction


def _specks(dice: Dice, count: int, side: int, each: int) -> Tensor:
    """Pictures [count,3,side,side] of up to `each` small bright or dark spots."""
    offsets = torch.arange(side, device=dice.device) - dice.uniform(0, side, 2, count, 1, each, 1)
    rows, columns = (-((offsets / dice.log_uniform(0.8, 2, count, 1, each, 1)).square() / 2).clamp(max=20)).exp()
    present = dice.uniform(0, 1, count, 1, each, 1) < dice.uniform(0, 1, count, 1, 1, 1)
    return (rows * present * dice.uniform(-8, 8, count, 3, each, 1)).mT @ columns
