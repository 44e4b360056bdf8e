"""Joining a recipe to its data, its starting weights and the training loop."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from counterflow.devices import choose_device
from counterflow.methods.spec import Method, RecipeSpec
from counterflow.training.config import Run
from counterflow.training.distributed import process_group
from counterflow.training.loop import Report, train


def train_recipe(
    method: Method, spec: RecipeSpec, config: Any, paths: Sequence[Path], run: Run, report: Report | None = None
) -> Path:
    """Train, and return the path of the weights. The sizes of any starting weights replace the config's."""
    start = spec.adapt_init(method.load(run.init), config) if run.init else None
    with process_group(choose_device(run.device)) as device:
        config, run = replace(config, model=start.config) if start else config, replace(run, device=str(device))
        recipe = spec.build(config, paths, run)
        if start:
            recipe.model.load_state_dict(start.state_dict())
        recipe.origin["starting weights"] = run.init
        return train(recipe, config.loop, run.out, run.device, report)
