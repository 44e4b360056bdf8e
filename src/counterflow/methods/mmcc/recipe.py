"""Teaching MMCC from narrated stories."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from counterflow.methods.mmcc.config import FRAMES, TEXT, MmccTraining
from counterflow.methods.mmcc.losses import anticipation_loss, correspondence_loss, cycle_losses
from counterflow.methods.mmcc.network import MmccNetwork
from counterflow.methods.mmcc.nodes import Nodes
from counterflow.methods.mmcc.scores import score_anticipation, score_order
from counterflow.methods.mmcc.windows import draw_windows
from counterflow.synth.dice import Dice
from counterflow.training.loop import Recipe, seeded

HOLD_OUT_EVERY = 10
MOST_CHECKED = 200
FIRST_WEIGHT, RISE_SHARE = 0.01, 0.3  # of the temporal losses, and the share of the budget over which it reaches 1
STARTS_IN = {"both": (FRAMES, TEXT), "frames": (FRAMES,), "text": (TEXT,)}


class MmccRecipe(Recipe):
    kind = "mmcc"
    model: MmccNetwork
    config: MmccTraining
    weight: Tensor

    def __init__(self, config: MmccTraining, stories: Sequence[Nodes]) -> None:
        """One story in ten is kept for the check, if there are that many."""
        super().__init__()
        self.config, self.held_out = config, stories[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY][:MOST_CHECKED]
        kept_back = {id(nodes) for nodes in self.held_out}
        self.stories = [nodes for nodes in stories if id(nodes) not in kept_back]
        self.origin = {"videos": zlib.crc32(ascii([(one.story.name, one.utterances) for one in stories]).encode())}
        self.spares_weights = not (config.cycle or config.direction)
        self.register_buffer("weight", torch.tensor(FIRST_WEIGHT if config.curriculum else 1.0))
        with seeded(config.loop.seed):
            self.model = MmccNetwork(config.model)
        for modality in (FRAMES, TEXT):
            features = torch.cat([nodes.features(modality) for nodes in self.stories]).float()
            if len(features) > 1:
                self.model.embedder(modality).mean.copy_(features.mean(0))
                self.model.embedder(modality).spread.copy_(features.std(0) + 0.01 * features.std())

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        config, dice = self.config, Dice(seed + 1, self.device)
        windows, nodes = draw_windows(Dice(seed), self.stories, config, self.device), []
        for modality, (features, valid) in enumerate(zip(windows.features, windows.valid, strict=True)):
            embedder = self.model.embedder(modality)
            nodes.append(embedder(dice.dropout(embedder.standardise(features), config.dropout), valid))
        losses = {"correspondence": correspondence_loss(self.model, nodes, windows)}
        for modality in STARTS_IN[config.modalities]:
            temporal = cycle_losses(dice, self.model, nodes, modality, config)
            if config.direction:
                temporal["anticipation"] = anticipation_loss(self.model, nodes, windows, modality)
            for name, loss in temporal.items():
                losses[name] = losses.get(name, 0) + self.weight * loss / len(STARTS_IN[config.modalities])
        return losses

    def after_step(self, progress: float) -> None:
        if self.config.curriculum:
            self.weight.fill_(FIRST_WEIGHT ** max(0, 1 - progress / RISE_SHARE))

    def check(self) -> dict[str, float]:
        if not self.held_out:
            return {}
        found = score_order(self.model, self.held_out) | score_anticipation(self.model, self.held_out)
        wanted = ("sentences_kendall", "frames_kendall", "recall_at_5", "recall_at_5_by_similarity")
        return {name: float(np.mean(found[name])) for name in wanted if found.get(name)}
