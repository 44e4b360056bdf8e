"""Teaching SDM, on real clips and weakly labelled generated ones. No motion's value enters a loss."""

from pathlib import Path

import torch
from torch import Tensor

from counterflow.data.feature_cache import digest, stashed
from counterflow.evaluation.linear_probe import fit_values
from counterflow.methods.sdm.clips import SHAPES, STATIC_CAMERA, STATIC_SCENE, training_batch
from counterflow.methods.sdm.config import SdmTraining
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.methods.sdm.scores import BATCH, Exam, make_exam, probe_tokens, read_tokens, score_prediction
from counterflow.synth.dice import Dice
from counterflow.training.material import Material, MaterialRecipe

STILLNESS_WEIGHT = 0.5
SAMPLE_BATCHES = 4  # from which the frozen features' statistics are taken


class SdmRecipe(MaterialRecipe):
    kind = "sdm"
    build = SdmNetwork
    model: SdmNetwork
    config: SdmTraining

    def __init__(self, config: SdmTraining, material: Material, stash: Path) -> None:
        super().__init__(config, material)
        self.stash, self._exam = stash, list[Exam]()

    def begin(self) -> None:
        if self.origin.get("starting weights"):
            return
        sample = torch.cat([self._batch(seed, 0)[0] for seed in range(SAMPLE_BATCHES)]).flatten(0, 2).float()
        self.model.mean.copy_(sample.mean(0))
        self.model.spread.copy_(sample.std(0) + 1e-3)

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        if step == self.config.copy_step:  # a small thing's motion is too faint a signal to learn shifting from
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
            "static_camera": STILLNESS_WEIGHT * error(steps.compensated[still_camera], features[still_camera, :-1]),
        }

    def check(self) -> dict[str, float]:
        """It also fits the readout of camera motion, so that every saved model has one that suits it."""
        if not self._exam:
            self._exam.append(
                make_exam(self.model, self.material.held_out(SHAPES, self.device), self.config.check_clips)
            )
        exam = self._exam[0]
        pairs = (self.model.standardise(part[:, -2:]) for part in exam.prepared.split(BATCH))
        self.model.to_camera = fit_values(torch.cat([*map(self.model.directed_token, pairs)]), exam.paces.camera).weight
        scores = probe_tokens(read_tokens(self.model, exam.prepared), exam.paces)
        return scores | score_prediction(self.model, exam.prepared)

    def _batch(self, seed: int, step: int) -> tuple[Tensor, Tensor]:
        config, supply = self.config, self.material.training(step, SHAPES, self.device)
        frames, flags = training_batch(Dice(seed, self.device), supply, config.model, config.clips, config.real_share)
        if not config.different_batches:
            return self.model.prepare(frames), flags
        key = config.model.encoder, config.model.encoder_blocks, digest(frames)
        return stashed(key, lambda: self.model.prepare(frames), self.stash).to(self.device), flags
