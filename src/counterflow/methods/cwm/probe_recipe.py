"""Teaching the probe through a bottleneck: its flows are all that a second predictor is told of frame 1.

The base predictor is frozen. True flow is read only in the held-out check.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from counterflow.devices import mixed_precision
from counterflow.layers.colours import normalise
from counterflow.methods.cwm.config import PROGRAMS
from counterflow.methods.cwm.counterfactual import Experiment, soft_location
from counterflow.methods.cwm.layered import LayeredPredictor
from counterflow.methods.cwm.losses import reconstruction_error
from counterflow.methods.cwm.masks import draw_masks
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.pairs import Pairs, make_pairs
from counterflow.methods.cwm.predictor import Predictor, resize
from counterflow.methods.cwm.training_config import ProbeTraining
from counterflow.methods.cwm.two_stream import TwoStreamPredictor
from counterflow.synth.dice import Dice
from counterflow.training.loop import Recipe, seeded
from counterflow.training.material import Material, Supply


class Attempt(NamedTuple):
    query: Tensor  # [B,n,2]
    flow: Tensor  # [B,n,2]
    rebuilt: Tensor  # frame 1
    loss: Tensor


class ProbeRecipe(Recipe):
    kind = "cwm"
    model: CwmNetwork
    config: ProbeTraining

    def __init__(self, config: ProbeTraining, material: Material, predictor: Predictor) -> None:
        super().__init__()
        self.config, self.material, self.origin = config, material, material.origin
        with seeded(config.loop.seed):
            self.model = CwmNetwork(predictor, config.model)
            form = TwoStreamPredictor if config.conditioned.form == "vit" else LayeredPredictor
            self.conditioned = form(config.conditioned)
        predictor.requires_grad_(False)
        if config.clip_points and self.model.probe:
            self.model.probe.mlp.register_forward_hook(_clip_each_point)

    def describe(self) -> dict[str, Any]:
        return self.model.describe()

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        supply = self.material.training(step, self.config.data.shapes, self.device)
        return {"reconstruction": self._practise(seed, supply)[1].loss}

    def check(self) -> dict[str, float]:
        supply = self.material.held_out(self.config.data.shapes, self.device)
        losses, errors = [], []
        for seed in range(self.config.data.check_batches):
            (_, scenes), attempt = self._practise(seed, supply)
            losses.append(attempt.loss)
            if scenes:
                query, flow = (part[: len(scenes.times)] for part in (attempt.query.float(), attempt.flow))
                track, visible, _ = scenes.trace(query, torch.zeros_like(query[..., 0]).long())
                errors.append((query + flow - track[:, 1]).norm(dim=-1)[visible[:, 1]])
        scores = {"held_out_reconstruction": torch.stack(losses).mean().item()}
        return scores | ({"median_flow_error": torch.cat(errors).median().item()} if errors else {})

    def attempt(self, frames: Tensor, patches: Tensor, hidden: Tensor) -> Attempt:
        """For RGB `frames` [B,2,3,S,S], probe the middles of `patches` [B,n] under masks [B,1,2,g,g], and rebuild."""
        assert self.model.probe
        predictor, shape = self.model.predictor.eval(), self.config.conditioned
        query = torch.stack([patches % shape.grid, patches // shape.grid], -1) * shape.patch + shape.patch // 2
        experiment, side = Experiment(predictor, self.model.probe), predictor.config.side
        normalised = normalise(frames)
        baseline = experiment.observe(
            resize(normalised, (side, side)).repeat_interleave(len(hidden) // len(frames), 0), hidden
        )
        outcome = experiment.intervene(baseline, (side / shape.side * query.flatten(0, 1)).long())
        sharpness = PROGRAMS[predictor.config.form].sharpness
        flow = soft_location(outcome.heat((shape.side, shape.side)), sharpness).view_as(query) - query
        with mixed_precision(self.device):
            rebuilt = self.conditioned(normalised[:, 0], patches, flow)
        return Attempt(query, flow, rebuilt, reconstruction_error(self.config.loss, rebuilt, frames[:, 1]))

    def _practise(self, seed: int, supply: Supply) -> tuple[Pairs, Attempt]:
        dice, config = Dice(seed, self.device), self.config
        pairs = make_pairs(dice, supply, config.data, config.conditioned.side)
        count = len(pairs.frames)
        patches = dice.uniform(0, 1, count, config.conditioned.grid**2).topk(config.points).indices
        hidden = draw_masks(dice, count, self.model.predictor.config.grid, config.masks.share(seed), config.masks.mask)
        return pairs, self.attempt(pairs.frames, patches, hidden[:, None])


def _clip_each_point(mlp: nn.Module, tokens: Any, shapes: Tensor) -> None:
    """Cut each point's gradient to the median's size. One whose difference has two peaks would drown the rest."""

    def clip(gradient: Tensor) -> Tensor:
        sizes = gradient.norm(dim=-1, keepdim=True)
        return gradient * (sizes.median() / (sizes + 1e-20)).clamp(max=1)

    if shapes.requires_grad:
        shapes.register_hook(clip)
