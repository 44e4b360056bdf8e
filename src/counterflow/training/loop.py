"""The training loop: a budget, exact resume, logs, atomic checkpoints and `torchrun`."""

import json
import math
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from counterflow.devices import choose_device
from counterflow.training.checkpoint import save_model
from counterflow.training.config import MODEL_FILE, LoopConfig
from counterflow.training.distributed import broadcast, process_group
from counterflow.training.optimizer import make_optimizers
from counterflow.utils.errors import InputError
from counterflow.utils.tensor_files import load_tensors, save_tensors
from counterflow.utils.torchrun import ranks

LOG_FILE = "log.jsonl"
DECAY_SHARE = 0.6  # the last part of the budget, over which the learning rate falls to zero


class BudgetSpent(InputError):
    """A run was asked to go on, but has already finished."""


class Recipe(nn.Module, ABC):
    """What a method gives the loop. `config` is a dataclass, with the model's own under `config.model`."""

    kind: str  # the kind of model that the catalog will build from the saved weights
    model: nn.Module
    config: Any
    origin: dict[str, Any]  # its data and starting point: a run resumes only if they are the same
    find_unused_parameters = False  # whether a step may leave some trainable weights out of its losses

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def describe(self) -> dict[str, Any]:
        """What the catalog needs to build the model again."""
        return asdict(self.config.model)

    @abstractmethod
    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        """Named losses, to be summed, on a batch that depends on these two numbers alone."""

    @abstractmethod
    def check(self) -> dict[str, float]:
        """Scores on held-out data. It leaves the model as it was."""

    def begin(self) -> None:
        """Called on the training device before a run's first step, but not on resuming."""

    def before_save(self) -> None:
        """Called on rank 0, without gradients, before each check and checkpoint."""

    def after_step(self, progress: float) -> None:
        """Called after each optimiser step, with the share of the budget spent."""


Report = Callable[[float, dict[str, float] | None], object]


def train(recipe: Recipe, loop: LoopConfig, folder: Path, device: str = "auto", report: Report | None = None) -> Path:
    """Train, or resume from the state in `folder`, and return the path of the model's weights.

    `report` gets the share of the budget spent after every step, and a log entry when there is one.
    """
    with process_group(choose_device(device)) as rank_device:
        rank, world_size, *_ = ranks()
        state = _TrainState(recipe.to(rank_device), loop, folder)
        forward: nn.Module = recipe
        if world_size > 1:
            forward = nn.parallel.DistributedDataParallel(recipe, find_unused_parameters=recipe.find_unused_parameters)
        totals, steps_summed = Counter[str](), 0
        if loop.history and state.step == 0 and rank == 0:
            state.save({})
        while state.progress < 1:
            started = time.monotonic()
            seed = np.random.SeedSequence([loop.seed, state.step, rank]).generate_state(1)
            losses = forward(int(seed[0]), state.step)
            stacked = torch.stack(list(losses.values()))
            state.optimizer_step(stacked.sum())
            totals.update(dict(zip(losses, stacked.tolist(), strict=True)))
            steps_summed += 1
            # Ranks must read one clock, or they would stop at different steps.
            state.seconds += broadcast(time.monotonic() - started, rank_device)
            entry = None
            if rank == 0 and (state.step % loop.save_every == 0 or state.progress >= 1):
                entry = state.save({name: total / steps_summed for name, total in totals.items()})
                totals, steps_summed = Counter(), 0
            if rank == 0 and report:
                report(min(state.progress, 1), entry)
    return state.model_path


def history_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step}.safetensors"


class _TrainState:
    """Everything that must survive a restart."""

    def __init__(self, recipe: Recipe, loop: LoopConfig, folder: Path) -> None:
        self.recipe, self.loop = recipe, loop
        self.optimizers = make_optimizers(recipe, loop)
        self.step, self.seconds = 0, 0.0
        self.model_path, self.state_path = folder / MODEL_FILE, folder / "state.safetensors"
        self.log_path = folder / LOG_FILE
        folder.mkdir(parents=True, exist_ok=True)
        if self.state_path.exists():
            self._resume()
        elif self.model_path.exists():
            raise InputError(f"{folder} holds a model but no state to resume from: choose another folder")
        else:
            recipe.begin()

    @property
    def progress(self) -> float:
        by_time = self.seconds / 60 / self.loop.minutes if self.loop.minutes else 0
        return max(self.step / self.loop.steps, by_time)

    def optimizer_step(self, loss: Tensor) -> None:
        self.recipe.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.recipe.parameters(), 2.0).isfinite():
            raise InputError(f"training diverged at step {self.step}: lower the learning rate")
        decay = (1 - self.progress) / DECAY_SHARE
        if self.loop.optimizer == "adamw":
            decay = math.cos(self.progress * math.pi / 2) ** 2
        rate = min(1, (self.step + 1) / self.loop.warmup_steps, decay)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.loop.learning_rate * rate
            optimizer.step()
        self.recipe.after_step(self.progress)
        self.step += 1

    def save(self, losses: dict[str, float]) -> dict[str, float]:
        """Check the model, write it and the state, and return the log entry."""
        self.recipe.eval()
        with torch.no_grad():
            self.recipe.before_save()
            entry = {"step": self.step, "minutes": self.seconds / 60, **losses, **self.recipe.check()}
        self.recipe.train()
        state = {f"recipe/{name}": value for name, value in self.recipe.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for weight, slots in optimizer.state_dict()["state"].items():
                state |= {f"{number}/{weight}/{slot}": value for slot, value in slots.items()}
        config = asdict(self.recipe.config)
        save_tensors(self.state_path, state, identity=self._identity(), step=self.step, seconds=self.seconds)
        for path in [self.model_path, *[history_path(self.model_path.parent, self.step)] * self.loop.history]:
            save_model(path, self.recipe.model, self.recipe.kind, self.recipe.describe(), training=config)
        with self.log_path.open("a") as log:
            print(json.dumps(entry), file=log)
        return entry

    def _identity(self) -> dict[str, Any]:
        return json.loads(json.dumps({"model": self.recipe.describe(), "seed": self.loop.seed, **self.recipe.origin}))

    def _resume(self) -> None:
        state, description = load_tensors(self.state_path)
        folder = self.state_path.parent
        for name, value in self._identity().items():
            if description.get("identity", {}).get(name) != value:
                raise InputError(f"{folder} holds a run that differs in its {name}: choose another folder")
        self.step, self.seconds = description["step"], description["seconds"]
        if self.progress >= 1:
            raise BudgetSpent(f"the run in {folder} has spent its budget: raise that, or choose another folder")
        nested: dict[str, Any] = {}
        for name, value in state.items():
            part, *rest = name.split("/")
            if part == "recipe":
                nested.setdefault(part, {})[rest[0]] = value
            else:
                nested.setdefault(part, {}).setdefault(int(rest[0]), {})[rest[1]] = value
        self.recipe.load_state_dict(nested["recipe"])
        for number, optimizer in enumerate(self.optimizers):
            optimizer.load_state_dict({**optimizer.state_dict(), "state": nested.get(str(number), {})})
