"""Settings of MoSI and of its training. The defaults are the paper's."""

from dataclasses import dataclass, replace
from typing import Literal

from counterflow.training.config import DEBUG_LOOP, LoopConfig
from counterflow.utils.errors import ConfigError, check_at_least


@dataclass(frozen=True, kw_only=True)
class MosiConfig:
    backbone: Literal["r2plus1d", "r2d3d"] = "r2plus1d"
    """R(2+1)D-10 or R-2D3D-18."""
    width: int = 64
    """Channels of the stem. Each stage's are in proportion."""
    speeds: int = 2
    """Speeds in each direction, which makes 4 x speeds + 1 labels."""
    frames: int = 16
    side: int = 112
    """Side of the window, in pixels."""
    source_side: int = 320
    """Side of the square that the window slides over."""

    def __post_init__(self) -> None:
        check_at_least(self, width=4, speeds=1, frames=2, side=32)
        if self.source_side <= self.side:
            raise ConfigError(f"source_side must be above side ({self.side}), not {self.source_side}")


@dataclass(frozen=True, kw_only=True)
class MosiTraining:
    loop: LoopConfig
    model: MosiConfig = MosiConfig()
    sources: int = 5
    """Batch size of each process, in photographs. Each gives one clip for every label."""
    masked: bool = True
    """Freeze everything outside a small square."""
    unmasked_steps: int = 0
    """Steps at the start that have no mask in any case."""
    jitter: float = 0.5
    """Strength of the changes of colour from frame to frame."""
    check_sources: int = 24
    """Photographs in the held-out check."""

    def __post_init__(self) -> None:
        check_at_least(self, sources=1, unmasked_steps=0, jitter=0, check_sources=1)


_SMALL = MosiConfig(backbone="r2d3d", width=16, frames=8, side=64, source_side=120)
PRESETS = {
    "debug": MosiTraining(
        loop=DEBUG_LOOP,
        model=replace(_SMALL, width=4, frames=4, side=32, source_side=48),
        sources=1,
        check_sources=1,
    ),
    "laptop": MosiTraining(
        loop=LoopConfig(steps=1_000, learning_rate=4e-3), model=_SMALL, sources=4, unmasked_steps=150, jitter=0.15
    ),
    # For 16 processes, and 100 passes over UCF101's 9,537 training videos.
    "paper": MosiTraining(
        loop=LoopConfig(steps=12_000, optimizer="adamw", learning_rate=1e-3, weight_decay=1e-4, warmup_steps=1_200)
    ),
}
