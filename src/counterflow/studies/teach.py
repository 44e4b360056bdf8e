"""Joining a recipe to its data, its starting weights and the training loop."""

from dataclasses import replace
from pathlib import Path

import torch

from counterflow.catalog import load_fast_network
from counterflow.media.images import load_photos
from counterflow.methods.fast.config import TrackerTraining
from counterflow.methods.fast.recipe import TrackerRecipe
from counterflow.training.loop import Report, train


def teach_tracker(
    config: TrackerTraining,
    photos: Path,
    out: Path,
    init: str | None = None,
    device: str = "auto",
    report: Report | None = None,
) -> Path:
    """Train `fast` on pseudo-motion, from scratch or from `init`, and return the path of its weights."""
    start, model_config = load_fast_network(init) if init else (None, config.model)
    recipe = TrackerRecipe(replace(config, model=model_config), torch.from_numpy(load_photos(photos)))
    recipe.origin["starting weights"] = init
    if start:
        recipe.model.load_state_dict(start.state_dict())
    return train(recipe, config.loop, out, device, report)
