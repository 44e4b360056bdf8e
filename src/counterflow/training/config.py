"""Settings that every recipe shares."""

import math
from dataclasses import dataclass
from typing import Literal

from counterflow.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class LoopConfig:
    steps: int
    """Stop after this many steps."""
    minutes: float | None = None
    """Stop after this long instead, if that comes first. The learning rate follows the nearer limit."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """Muon's rate holds and then falls in a line. AdamW's falls along a cosine, as in the papers."""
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
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value}")


@dataclass(frozen=True, kw_only=True)
class FootageConfig:
    frame_area: int = 512 * 512
    """Larger frames are shrunk to this many pixels."""
    memory_gb: float = 4.0
    """Frames held at a time by each process. More footage than that takes turns."""
    turn_steps: int = 400
    """Training steps in each such turn."""

    def __post_init__(self) -> None:
        check_least(self, frame_area=32 * 32, memory_gb=1e-4, turn_steps=1)


@dataclass(frozen=True, kw_only=True)
class LabelConfig:
    """What is left unset is chosen to suit the teacher: long tracks, or a few pairs if each point is costly."""

    shot_frames: int | None = None
    """Videos are cut into shots of up to this many frames."""
    frame_step: int | None = None
    """Use one frame in this many."""
    points: int | None = None
    """Points that the teacher tracks through each shot."""
    tolerance: float = 2.5
    """Pixels by which a track may miss its start on the way back."""

    def __post_init__(self) -> None:
        check_least(self, shot_frames=2, frame_step=1, points=1, tolerance=0.01)


def check_least(config: object, **least: float) -> None:
    for name, value in least.items():
        if getattr(config, name) is not None and not value <= getattr(config, name) < math.inf:
            raise InputError(f"{name} must be at least {value}, not {getattr(config, name)}")
