"""Training SDM, on real clips and weakly labelled generated ones. No motion's value enters a loss."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from counterflow.data.feature_cache import cached_tensor, digest
from counterflow.data.training_data import TrainingData
from counterflow.evaluation.linear_probe import fit_regression
from counterflow.methods.sdm.clips import STATIC_CAMERA, STATIC_SCENE, training_batch
from counterflow.methods.sdm.config import SdmTraining
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.methods.sdm.scores import (
    BATCH_SIZE,
    EvalSet,
    linear_probe_errors,
    make_eval_set,
    read_tokens,
    score_prediction,
)
from counterflow.synth.dice import Dice
from counterflow.training.config import Run
from counterflow.training.material import MaterialRecipe

STATIC_CAMERA_WEIGHT = 0.5
STATISTICS_BATCHES = 4  # from which the frozen features' statistics are taken


class SdmRecipe(MaterialRecipe):
    kind = "sdm"
    build = SdmNetwork
    model: SdmNetwork
    config: SdmTraining

    def __init__(self, config: SdmTraining, data: TrainingData, cache_folder: Path) -> None:
        super().__init__(config, data)
        self.cache_folder = cache_folder

    @classmethod
    def from_paths(cls, config: SdmTraining, paths: Sequence[Path], run: Run) -> Self:
        return cls(config, TrainingData.read(paths, config.footage, config.real_share == 1), run.out / "features")

    def begin(self) -> None:
        if self.origin.get("starting weights"):
            return
        sample = torch.cat([self._batch(seed, 0)[0] for seed in range(STATISTICS_BATCHES)]).flatten(0, 2).float()
        self.model.mean.copy_(sample.mean(0))
        self.model.spread.copy_(sample.std(0) + 1e-3)

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        if step == self.config.copy_step:  # a small object's motion is too faint a signal to learn shifting from
            self.model.extract_residual.load_state_dict(self.model.extract_primary.state_dict())
            self.model.predict_residual.load_state_dict(self.model.predict_primary.state_dict())
        prepared, flags = self._batch(seed % (self.config.different_batches or seed + 1), step)
        backwards = Dice(seed, self.device).chance(0.5, len(flags), 1, 1, 1)
        return self.losses(self.model.standardise(torch.where(backwards, prepared.flip(1), prepared)), flags)

    def losses(self, features: Tensor, flags: Tensor) -> dict[str, Tensor]:
        """Of standardised `features` [B,T,P,C]. Targets are frozen, so they cannot collapse."""
        still_scene, still_camera = flags == STATIC_SCENE, flags == STATIC_CAMERA
        steps = self.model(features, residual=~still_scene)

        def error(maps: Tensor, targets: Tensor) -> Tensor:
            return (self.model.restore(maps) - targets).square().sum() / features[:, 1:].numel()

        return {
            "both_stages": error(steps.final, features[~still_scene, 1:]),
            "static_scene": error(steps.compensated[still_scene], features[still_scene, 1:]),
            "static_camera": STATIC_CAMERA_WEIGHT * error(steps.compensated[still_camera], features[still_camera, :-1]),
        }

    @cached_property
    def eval_set(self) -> EvalSet:
        return make_eval_set(self.model, self.val_split(), self.config.check_clips)

    def before_save(self) -> None:
        """Fit the readout of camera motion, so that every saved model has one that suits its weights."""
        pairs = (self.model.standardise(part[:, -2:]) for part in self.eval_set.prepared.split(BATCH_SIZE))
        tokens = torch.cat([*map(self.model.directed_token, pairs)])
        self.model.to_camera = fit_regression(tokens, self.eval_set.velocities.camera).weight

    def check(self) -> dict[str, float]:
        scores = linear_probe_errors(read_tokens(self.model, self.eval_set.prepared), self.eval_set.velocities)
        return scores | score_prediction(self.model, self.eval_set.prepared)

    def _batch(self, seed: int, step: int) -> tuple[Tensor, Tensor]:
        config, split = self.config, self.train_split(step)
        frames, flags = training_batch(Dice(seed, self.device), split, config.model, config.clips, config.real_share)
        if not config.different_batches:
            return self.model.prepare(frames), flags
        key = config.model.encoder, config.model.encoder_blocks, digest(frames)
        return cached_tensor(key, lambda: self.model.prepare(frames), self.cache_folder).to(self.device), flags
