"""Fine-tuning a backbone on labelled clips."""

from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from counterflow.devices import seeded
from counterflow.synth.dice import Dice
from counterflow.training.config import LoopConfig
from counterflow.training.loop import Recipe
from counterflow.transfer.backbone import Backbone
from counterflow.transfer.classifier import Classifier, ClassifierConfig

DROPOUT, SMOOTHING = 0.3, 0.1


@dataclass(frozen=True, kw_only=True)
class FineTuning:
    loop: LoopConfig
    model: ClassifierConfig
    clips: int = 16


class FineTuningRecipe(Recipe):
    kind = "classifier"
    find_unused_parameters = True
    model: Classifier
    config: FineTuning

    def __init__(self, config: FineTuning, backbone: Backbone, prepared: Tensor, labels: Tensor) -> None:
        super().__init__()
        self.config, self.origin, self.prepared, self.labels = config, {}, prepared, labels
        with seeded(config.loop.seed):
            self.model = Classifier(backbone, config.model).train()

    def describe(self) -> dict[str, Any]:
        return self.model.describe()

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        rng, backbone = Dice(seed, self.device), self.model.backbone
        chosen = rng.index(len(self.labels), self.config.clips).cpu()
        features = backbone.pooled(backbone.augment(rng, self.prepared[chosen].to(self.device)))
        logits = self.model.head(rng.dropout(F.batch_norm(features, None, None, training=True), DROPOUT))
        return {"labelling": F.cross_entropy(logits, self.labels[chosen].to(self.device), label_smoothing=SMOOTHING)}

    def check(self) -> dict[str, float]:
        """Nothing: the held-out clips are scored once, when all is over."""
        return {}
