"""The training loop: a budget, exact resume, logs, atomic checkpoints and `torchrun`."""

import json
import os
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from counterflow.devices import choose_device
from counterflow.errors import InputError
from counterflow.training.checkpoint import load_checkpoint, save_checkpoint
from counterflow.training.config import LoopConfig
from counterflow.training.optimizer import make_optimizers

DECAY_SHARE = 0.6  # the last part of the budget, over which the learning rate falls to zero


class Recipe(nn.Module, ABC):
    """What a method gives the loop. `config` is a dataclass, with the model's own under `config.model`."""

    kind: str  # the kind of model that the catalog will build from the saved weights
    model: nn.Module
    config: Any
    origin: dict[str, Any]  # its data and starting point: a run resumes only if they are the same

    @abstractmethod
    def forward(self, seed: int) -> dict[str, Tensor]:
        """Named losses, to be summed, on a batch that depends on `seed` alone."""

    @abstractmethod
    def check(self) -> dict[str, float]:
        """Scores on held-out data."""


Report = Callable[[float, dict[str, float] | None], None]


def train(recipe: Recipe, loop: LoopConfig, folder: Path, device: str = "auto", report: Report | None = None) -> Path:
    """Train, or go on from the state in `folder`, and return the path of the model's weights.

    `report` gets the share of the budget spent after every step, and a log entry when there is one.
    """
    with _process_group(choose_device(device)) as (place, rank):
        run = _Run(recipe.to(place), loop, folder)
        losses_of = nn.parallel.DistributedDataParallel(recipe) if dist.is_initialized() else recipe
        totals, steps_summed = Counter[str](), 0
        while run.progress < 1:
            started = time.monotonic()
            seed = np.random.SeedSequence([loop.seed, run.step, rank]).generate_state(1)
            losses = losses_of(int(seed[0]))
            run.descend(torch.stack(list(losses.values())).sum())
            totals.update({name: loss.item() for name, loss in losses.items()})
            steps_summed += 1
            run.seconds += _first_rank_value(time.monotonic() - started, place)
            entry = None
            if rank == 0 and (run.step % loop.save_every == 0 or run.progress >= 1):
                entry = run.save({name: total / steps_summed for name, total in totals.items()})
                totals, steps_summed = Counter(), 0
            if rank == 0 and report:
                report(min(run.progress, 1), entry)
    return run.model_path


class _Run:
    """Everything that must survive a restart."""

    def __init__(self, recipe: Recipe, loop: LoopConfig, folder: Path) -> None:
        self.recipe, self.loop = recipe, loop
        self.optimizers = make_optimizers(recipe, loop.learning_rate, loop.weight_decay)
        self.step, self.seconds = 0, 0.0
        self.model_path, self.state_path = folder / "model.safetensors", folder / "state.safetensors"
        self.log_path = folder / "log.jsonl"
        folder.mkdir(parents=True, exist_ok=True)
        if self.state_path.exists():
            self._resume()
        elif self.model_path.exists():
            raise InputError(f"{folder} holds a model but no state to resume from: choose another folder")

    @property
    def progress(self) -> float:
        by_time = self.seconds / 60 / self.loop.minutes if self.loop.minutes else 0
        return max(self.step / self.loop.steps, by_time)

    def descend(self, loss: Tensor) -> None:
        self.recipe.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.recipe.parameters(), 2.0).isfinite():
            raise InputError(f"training diverged at step {self.step}: lower the learning rate")
        rate = min(1, (self.step + 1) / self.loop.warmup_steps, (1 - self.progress) / DECAY_SHARE)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.loop.learning_rate * rate
            optimizer.step()
        self.step += 1

    def save(self, losses: dict[str, float]) -> dict[str, float]:
        """Check the model, write it and the state, and return the log entry."""
        with torch.no_grad():
            entry = {"step": self.step, "minutes": self.seconds / 60, **losses, **self.recipe.check()}
        weights = {name: value.half() for name, value in self.recipe.model.state_dict().items()}
        state = {f"recipe/{name}": value for name, value in self.recipe.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for weight, slots in optimizer.state_dict()["state"].items():
                state |= {f"{number}/{weight}/{slot}": value for slot, value in slots.items()}
        config = asdict(self.recipe.config)
        save_checkpoint(self.state_path, state, identity=self._identity(), step=self.step, seconds=self.seconds)
        save_checkpoint(self.model_path, weights, kind=self.recipe.kind, model=config["model"], training=config)
        with self.log_path.open("a") as log:
            print(json.dumps(entry), file=log)
        return entry

    def _identity(self) -> dict[str, Any]:
        return {"model": asdict(self.recipe.config.model), "seed": self.loop.seed, **self.recipe.origin}

    def _resume(self) -> None:
        state, description = load_checkpoint(self.state_path)
        folder = self.state_path.parent
        for name, value in self._identity().items():
            if description.get("identity", {}).get(name) != value:
                raise InputError(f"{folder} holds a run that differs in its {name}: choose another folder")
        self.step, self.seconds = description["step"], description["seconds"]
        if self.progress >= 1:
            raise InputError(f"the run in {folder} has spent its budget: raise that, or choose another folder")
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


@contextmanager
def _process_group(device: torch.device) -> Iterator[tuple[torch.device, int]]:
    """This process's device and rank, joined to its peers when `torchrun` started it."""
    if "LOCAL_RANK" not in os.environ:
        yield device, 0
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device, dist.get_rank()
    finally:
        dist.destroy_process_group()


def _first_rank_value(value: float, device: torch.device) -> float:
    """Ranks must read one clock, or they would stop at different steps."""
    shared = torch.tensor(value, device=device)
    if dist.is_initialized():
        dist.broadcast(shared, 0)
    return shared.item()
