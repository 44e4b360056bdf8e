"""Settings that every recipe shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from counterflow.utils.errors import ConfigError

MODEL_FILE = "model.safetensors"  # in the folder of a training run


@dataclass(frozen=True, kw_only=True)
class LoopConfig:
    steps: int
    """Stop after this many steps."""
    minutes: float | None = None
    """Stop after this long instead, if that comes first. The learning rate follows the nearer limit."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """Muon's learning rate is constant, then decays linearly. AdamW's follows a cosine, as in the papers."""
    learning_rate: float = 5e-3
    weight_decay: float = 0.03
    warmup_steps: int = 60
    seed: int = 0
    save_every: int = 250
    """Steps between held-out checks and checkpoints."""
    history: bool = False
    """Keep the model of every checkpoint, the untrained one included."""

    def __post_init__(self) -> None:
        for name in ("steps", "minutes", "learning_rate", "warmup_steps", "save_every"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ConfigError(f"{name} must be above 0, not {value}")


DEBUG_LOOP = LoopConfig(steps=10, warmup_steps=2, save_every=5)


@dataclass(frozen=True, kw_only=True)
class Run:
    """The options of `counterflow train` that are no part of a config. A recipe with more has a subclass."""

    out: Path
    """The run's folder. If it holds a stopped run, that run resumes."""
    init: str | None = None
    """Start from these weights: a model's name, or a path."""
    device: str = "auto"
    """A torch device, such as cpu or cuda. auto takes CUDA if there is one."""
