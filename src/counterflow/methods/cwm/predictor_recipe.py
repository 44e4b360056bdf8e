"""Training a predictor to reconstruct frame 1. Its only supervision is pixels, on pseudo-motion too."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from counterflow.data.training_data import DataSplit, TrainingData
from counterflow.devices import mixed_precision
from counterflow.layers.colours import normalise
from counterflow.methods.cwm.losses import mixture_nll, reconstruction_error
from counterflow.methods.cwm.masks import draw_masks, mask_pixels
from counterflow.methods.cwm.network import CwmNetwork, build_predictor
from counterflow.methods.cwm.pairs import make_pairs
from counterflow.methods.cwm.predictor import Prediction
from counterflow.methods.cwm.training_config import PredictorTraining
from counterflow.synth.dice import Dice
from counterflow.training.config import Run
from counterflow.training.material import MaterialRecipe


class PredictorRecipe(MaterialRecipe):
    kind = "cwm"
    build = staticmethod(lambda config: CwmNetwork(build_predictor(config)))
    model: CwmNetwork
    config: PredictorTraining

    def __init__(self, config: PredictorTraining, data: TrainingData) -> None:
        super().__init__(config, data)
        self.num_shapes, self.origin["kind of mask"] = config.data.shapes, config.masks.mask

    @classmethod
    def from_paths(cls, config: PredictorTraining, paths: Sequence[Path], run: Run) -> Self:
        return cls(config, TrainingData.read(paths, config.footage, config.data.real_share == 1))

    def describe(self) -> dict[str, Any]:
        return self.model.describe()

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        frames, hidden, prediction = self._predict(seed, self.train_split(step))
        errors = [reconstruction_error(self.config.loss, one, frames[:, 1], hidden) for one in prediction.drafts]
        losses = {"hidden": reconstruction_error(self.config.loss, prediction.frame, frames[:, 1], hidden)}
        if errors:
            losses["drafts"] = 2 * torch.stack(errors).mean()
        if nlls := [mixture_nll(choice, frames[:, 1]) for choice in prediction.choices]:
            losses["choices"] = 0.25 * torch.stack(nlls).mean()
        if prediction.roughness is not None:
            losses["roughness"] = self.config.smoothness * prediction.roughness
        return losses

    def check(self) -> dict[str, float]:
        split, batches, scores = self.val_split(), self.config.data.check_batches, Counter[str]()
        for seed in range(batches):
            frames, hidden, prediction = self._predict(seed, split)
            for name, frame in (("squared_error", prediction.frame), ("squared_error_of_frame_0", frames[:, 0])):
                scores.update({name: reconstruction_error("squared", frame, frames[:, 1], hidden).item() / batches})
        return dict(scores)

    def _predict(self, seed: int, split: DataSplit) -> tuple[Tensor, Tensor, Prediction]:
        rng, sizes, masks = Dice(seed, self.device), self.config.model, self.config.masks
        frames = make_pairs(rng, split, self.config.data, sizes.side).frames
        hidden = draw_masks(rng, len(frames), sizes.grid, masks.share(seed), masks.mask)
        specks = [_specks(rng, len(frames), sizes.side, self.config.specks)] if sizes.form == "transport" else []
        with mixed_precision(self.device):
            prediction = self.model.predictor(normalise(frames), hidden, *specks)
        return frames, mask_pixels(hidden[:, 1], sizes.patch), prediction


def predictor_alone(network: CwmNetwork, config: PredictorTraining) -> CwmNetwork:
    """Starting weights: without their probe, and at this run's scale."""
    return CwmNetwork(network.at_scale(config.model.scale).predictor)


def _specks(rng: Dice, count: int, side: int, each: int) -> Tensor:
    """Pictures [count,3,side,side] of up to `each` small bright or dark spots."""
    offsets = torch.arange(side, device=rng.device) - rng.uniform(0, side, 2, count, 1, each, 1)
    rows, columns = (-((offsets / rng.log_uniform(0.8, 2, count, 1, each, 1)).square() / 2).clamp(max=20)).exp()
    present = rng.uniform(0, 1, count, 1, each, 1) < rng.uniform(0, 1, count, 1, 1, 1)
    return (rows * present * rng.uniform(-8, 8, count, 3, each, 1)).mT @ columns
