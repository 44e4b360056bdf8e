"""Training MMCC on narrated videos."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from counterflow.console.show import progress_bar
from counterflow.devices import seeded
from counterflow.methods.mmcc.config import FRAMES, TEXT, MmccRun, MmccTraining
from counterflow.methods.mmcc.dataset import find_narrations
from counterflow.methods.mmcc.losses import anticipation_loss, correspondence_loss, cycle_losses
from counterflow.methods.mmcc.network import MmccNetwork
from counterflow.methods.mmcc.nodes import NodeReader, Nodes
from counterflow.methods.mmcc.scores import score_anticipation, score_order
from counterflow.methods.mmcc.windows import draw_windows
from counterflow.synth.dice import Dice
from counterflow.training.distributed import barrier
from counterflow.training.loop import Recipe
from counterflow.utils.errors import InputError
from counterflow.utils.torchrun import ranks

HOLD_OUT_EVERY = 10
MAX_CHECKED = 200
FIRST_WEIGHT, RISE_SHARE = 0.01, 0.3  # of the temporal losses, and the share of the budget over which it reaches 1
STARTS_IN = {"both": (FRAMES, TEXT), "frames": (FRAMES,), "text": (TEXT,)}


class MmccRecipe(Recipe):
    kind = "mmcc"
    model: MmccNetwork
    config: MmccTraining
    weight: Tensor

    def __init__(self, config: MmccTraining, narrations: Sequence[Nodes]) -> None:
        """One narration in ten is kept for the check, if there are that many."""
        super().__init__()
        self.config, self.held_out = config, narrations[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY][:MAX_CHECKED]
        val_ids = {id(nodes) for nodes in self.held_out}
        self.narrations = [nodes for nodes in narrations if id(nodes) not in val_ids]
        self.origin = {
            "videos": zlib.crc32(ascii([(one.narration.name, one.utterances) for one in narrations]).encode())
        }
        self.find_unused_parameters = not (config.cycle or config.direction)
        self.register_buffer("weight", torch.tensor(FIRST_WEIGHT if config.curriculum else 1.0))
        with seeded(config.loop.seed):
            self.model = MmccNetwork(config.model)
        for modality in (FRAMES, TEXT):
            features = torch.cat([nodes.features(modality) for nodes in self.narrations]).float()
            if len(features) > 1:
                self.model.embedder(modality).mean.copy_(features.mean(0))
                self.model.embedder(modality).spread.copy_(features.std(0) + 0.01 * features.std())

    @classmethod
    def from_paths(cls, config: MmccTraining, paths: Sequence[Path], run: MmccRun) -> Self:
        """Videos that a table marks for testing are left out."""
        narrations = [narration for narration in find_narrations(paths) if not narration.held_out]
        reader = NodeReader(config.model, run.whisper, torch.device(run.device))
        with progress_bar("Reading") as progress:
            if ranks().world_size > 1:  # each fills its share of the feature cache, which all then read
                with suppress(InputError):
                    reader.read_each(narrations[ranks().rank :: ranks().world_size], progress)
                barrier()
            return cls(config, reader.read_each(narrations, progress))

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        config, rng = self.config, Dice(seed + 1, self.device)
        windows, nodes = draw_windows(Dice(seed), self.narrations, config, self.device), []
        for modality, (features, valid) in enumerate(zip(windows.features, windows.valid, strict=True)):
            embedder = self.model.embedder(modality)
            nodes.append(embedder(rng.dropout(embedder.standardise(features), config.dropout), valid))
        losses = {"correspondence": correspondence_loss(self.model, nodes, windows)}
        for modality in STARTS_IN[config.modalities]:
            temporal = cycle_losses(rng, self.model, nodes, modality, config)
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
