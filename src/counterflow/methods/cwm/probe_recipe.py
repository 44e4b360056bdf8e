"""Training the probe through a bottleneck: its flow vectors are all that a second predictor gets of frame 1.

The base predictor is frozen. True flow is read only in the held-out check.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from counterflow.data.training_data import DataSplit, TrainingData
from counterflow.devices import mixed_precision, seeded
from counterflow.layers.colours import normalise
from counterflow.methods.cwm.config import PROGRAMS
from counterflow.methods.cwm.counterfactual import Experiment, soft_location
from counterflow.methods.cwm.layered import LayeredPredictor
from counterflow.methods.cwm.losses import reconstruction_error
from counterflow.methods.cwm.masks import draw_masks
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.pairs import Pairs, make_pairs
from counterflow.methods.cwm.predictor import Predictor, resize
from counterflow.methods.cwm.spec import METHOD
from counterflow.methods.cwm.training_config import ProbeRun, ProbeTraining
from counterflow.methods.cwm.two_stream import TwoStreamPredictor
from counterflow.methods.spec import fingerprint
from counterflow.synth.dice import Dice
from counterflow.training.material import MaterialRecipe


class Reconstruction(NamedTuple):
    query: Tensor  # [B,n,2]
    flow: Tensor  # [B,n,2]
    frame: Tensor  # frame 1
    loss: Tensor


class ProbeRecipe(MaterialRecipe):
    kind = "cwm"
    model: CwmNetwork
    config: ProbeTraining

    def __init__(self, config: ProbeTraining, data: TrainingData, predictor: Predictor) -> None:
        with seeded(config.loop.seed):
            super().__init__(config, data, CwmNetwork(predictor, config.model))
            form = TwoStreamPredictor if config.conditioned.form == "vit" else LayeredPredictor
            self.conditioned = form(config.conditioned)
        self.num_shapes = config.data.shapes
        predictor.requires_grad_(False)
        if config.clip_points and self.model.probe:
            self.model.probe.mlp.register_forward_hook(_clip_each_point)

    @classmethod
    def from_paths(cls, config: ProbeTraining, paths: Sequence[Path], run: ProbeRun) -> Self:  # type: ignore[override]
        predictor = METHOD.load(run.predictor).predictor.train()
        recipe = cls(config, TrainingData.read(paths, config.footage, config.data.real_share == 1), predictor)
        recipe.origin["predictor"] = fingerprint(run.predictor, [METHOD])
        return recipe

    def describe(self) -> dict[str, Any]:
        return self.model.describe()

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        return {"reconstruction": self._forward_batch(seed, self.train_split(step))[1].loss}

    def check(self) -> dict[str, float]:
        losses, errors = [], []
        for seed in range(self.config.data.check_batches):
            (_, scenes), result = self._forward_batch(seed, self.val_split())
            losses.append(result.loss)
            if scenes:
                query, flow = (part[: len(scenes.times)] for part in (result.query.float(), result.flow))
                track, visible, _ = scenes.trace(query, torch.zeros_like(query[..., 0]).long())
                errors.append((query + flow - track[:, 1]).norm(dim=-1)[visible[:, 1]])
        scores = {"held_out_reconstruction": torch.stack(losses).mean().item()}
        return scores | ({"median_flow_error": torch.cat(errors).median().item()} if errors else {})

    def reconstruct(self, frames: Tensor, patches: Tensor, hidden: Tensor) -> Reconstruction:
        """For RGB `frames` [B,2,3,S,S], probe the middles of `patches` [B,n] under masks [B,1,2,g,g]."""
        assert self.model.probe
        predictor, shape = self.model.predictor.eval(), self.config.conditioned
        query = torch.stack([patches % shape.grid, patches // shape.grid], -1) * shape.patch + shape.patch // 2
        experiment, side = Experiment(predictor, self.model.probe), predictor.config.side
        normalised = normalise(frames)
        clean_pass = experiment.observe(
            resize(normalised, (side, side)).repeat_interleave(len(hidden) // len(frames), 0), hidden
        )
        outcome = experiment.intervene(clean_pass, (side / shape.side * query.flatten(0, 1)).long())
        sharpness = PROGRAMS[predictor.config.form].sharpness
        flow = soft_location(outcome.heat((shape.side, shape.side)), sharpness).view_as(query) - query
        with mixed_precision(self.device):
            frame = self.conditioned(normalised[:, 0], patches, flow)
        return Reconstruction(query, flow, frame, reconstruction_error(self.config.loss, frame, frames[:, 1]))

    def _forward_batch(self, seed: int, split: DataSplit) -> tuple[Pairs, Reconstruction]:
        rng, config = Dice(seed, self.device), self.config
        pairs = make_pairs(rng, split, config.data, config.conditioned.side)
        count = len(pairs.frames)
        patches = rng.uniform(0, 1, count, config.conditioned.grid**2).topk(config.points).indices
        hidden = draw_masks(rng, count, self.model.predictor.config.grid, config.masks.share(seed), config.masks.mask)
        return pairs, self.reconstruct(pairs.frames, patches, hidden[:, None])


def _clip_each_point(mlp: nn.Module, tokens: Any, shapes: Tensor) -> None:
    """Clip each point's gradient to the median norm. One whose difference has two peaks would dominate the rest."""

    def clip(gradient: Tensor) -> Tensor:
        sizes = gradient.norm(dim=-1, keepdim=True)
        return gradient * (sizes.median() / (sizes + 1e-20)).clamp(max=1)

    if shapes.requires_grad:
        shapes.register_hook(clip)
