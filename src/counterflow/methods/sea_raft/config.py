"""Settings of SEA-RAFT and of its training."""

from dataclasses import dataclass

from counterflow.training.config import DEBUG_LOOP, LoopConfig
from counterflow.utils.errors import ConfigError, check_at_least

OFFICIAL_NAME, OFFICIAL_FILE = "opt-cwm-distilled", "distilled_sea_raft/ckpt.pt"
SMALLEST_SIDE = 128  # that leaves the coarsest correlation level two cells


@dataclass(frozen=True, kw_only=True)
class SeaRaftConfig:
    """The defaults are the official student's."""

    width: int = 128
    """Width of the state. All other widths are in proportion to it."""
    blocks: tuple[int, int, int] = (3, 4, 6)
    """Residual blocks in each stage of the two trunks."""
    updates: int = 12

    def __post_init__(self) -> None:
        check_at_least(self, width=8, updates=1)
        if min(self.blocks) < 1:
            raise ConfigError("every stage needs at least 1 block")


@dataclass(frozen=True, kw_only=True)
class SeaRaftTraining:
    loop: LoopConfig
    model: SeaRaftConfig = SeaRaftConfig()
    pairs: int = 4
    """Batch size of each process, in pairs of frames."""
    size: int = 160
    """Side of each frame, in pixels."""
    marked: int = 64
    """Labelled points used in each pair."""
    real_share: float = 1.0
    """Share of pairs whose background is real footage."""
    exact_labels: bool = False
    """Learn from pseudo-motion's own tracks too, and not from the teacher's alone."""
    check_batches: int = 8
    """Batches in the held-out check."""

    def __post_init__(self) -> None:
        check_at_least(self, pairs=1, size=SMALLEST_SIDE, marked=1, real_share=0, check_batches=1)


PRESETS = {
    "debug": SeaRaftTraining(
        loop=DEBUG_LOOP,
        model=SeaRaftConfig(width=16, blocks=(1, 1, 1), updates=2),
        pairs=2,
        size=128,
        check_batches=2,
    ),
    "laptop": SeaRaftTraining(
        loop=LoopConfig(steps=2_000, learning_rate=2e-3), model=SeaRaftConfig(width=64, blocks=(1, 1, 2), updates=4)
    ),
    # For 8 processes.
    "paper": SeaRaftTraining(
        loop=LoopConfig(
            steps=600_000,
            optimizer="adamw",
            learning_rate=4e-4,
            weight_decay=1e-5,
            warmup_steps=30_000,
            save_every=5_000,
        ),
        size=512,
    ),
}
