"""The base of recipes that train on photographs and videos."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from torch import nn

from counterflow.data.training_data import DataSplit, TrainingData
from counterflow.devices import seeded
from counterflow.training.config import Run
from counterflow.training.loop import Recipe


class MaterialRecipe(Recipe):
    """A recipe with `TrainingData`, and a `model`, which by default `build` makes from `config.model`."""

    build: Callable[[Any], nn.Module]
    num_shapes = 256  # outlines for the cut-outs of pseudo-motion

    def __init__(self, config: Any, data: TrainingData, model: nn.Module | None = None) -> None:
        super().__init__()
        self.config, self.data, self.origin = config, data, data.origin
        with seeded(config.loop.seed):
            self.model = model or type(self).build(config.model)

    @classmethod
    def from_paths(cls, config: Any, paths: Sequence[Path], run: Run) -> Self:
        return cls(config, TrainingData.read(paths))

    def train_split(self, step: int) -> DataSplit:
        return self.data.train_split(step, self.num_shapes, self.device)

    def val_split(self) -> DataSplit:
        return self.data.val_split(self.num_shapes, self.device)
