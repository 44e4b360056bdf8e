"""Settings that every recipe shares."""

from dataclasses import dataclass

from counterflow.errors import InputError


@dataclass(frozen=True, kw_only=True)
class LoopConfig:
    steps: int
    """Stop after this many steps."""
    minutes: float | None = None
    """Stop after this long instead, if that comes first. The learning rate follows the nearer limit."""
    learning_rate: float = 5e-3
    weight_decay: float = 0.03
    warmup_steps: int = 60
    seed: int = 0
    save_every: int = 250
    """Steps between held-out checks and checkpoints."""

    def __post_init__(self) -> None:
        for name in ("steps", "minutes", "learning_rate", "warmup_steps", "save_every"):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value}")
