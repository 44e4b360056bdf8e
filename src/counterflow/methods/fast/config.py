"""Settings of the fast tracker and of its training."""

from dataclasses import dataclass

from counterflow.training.config import DEBUG_LOOP, LoopConfig
from counterflow.utils.errors import ConfigError, check_at_least


@dataclass(frozen=True, kw_only=True)
class FastConfig:
    channels: int = 32
    """Width of the encoder and of its features."""
    blocks: int = 2
    """Residual blocks in the encoder."""
    state: int = 128
    """Width of the state that each point carries from level to level."""


@dataclass(frozen=True, kw_only=True)
class TrackerTraining:
    loop: LoopConfig
    model: FastConfig = FastConfig()
    scenes: int = 3
    """Batch size of each process, in scenes."""
    body_scenes: int = 0
    """Further scenes in it: jointed bodies, look-alikes and small fast objects, over a floor."""
    local_share: float = 0.4
    """Share of tracking steps that search only the finest level."""
    frames: int = 5
    """Frames of each scene: one from long before, then consecutive ones."""
    size: int = 128
    """Side of each frame, in pixels: a multiple of 16."""
    cutouts: int = 4
    """Moving objects in front of each scene's background."""
    shapes: int = 1024
    """Different outlines for them."""
    followed: int = 24
    """Points tracked through each scene."""
    matched: int = 20
    """Points matched across a gap in each scene."""
    retried: int = 7
    """Points of each of those two kinds that are re-detected from a candidate."""
    real_share: float = 0.5
    """Share of scenes whose background is real footage, when a teacher has labelled some."""
    exact_labels: bool = True
    """Learn from pseudo-motion's own tracks too, and not from the teacher's alone."""
    check_batches: int = 16
    """Batches in the held-out check."""

    def __post_init__(self) -> None:
        check_at_least(self, scenes=1, frames=3, size=32, cutouts=1, shapes=32, retried=1, check_batches=1)
        check_at_least(self, followed=self.retried, matched=self.retried, real_share=0, body_scenes=0, local_share=0)
        if self.size % 16:
            raise ConfigError(f"size must be a multiple of 16, not {self.size}")


PRESETS = {
    "debug": TrackerTraining(loop=DEBUG_LOOP, scenes=1, body_scenes=1, frames=4, size=64, shapes=32, check_batches=2),
    "laptop": TrackerTraining(loop=LoopConfig(steps=3_000)),
}
ADAPTING = TrackerTraining(
    loop=LoopConfig(steps=10**9, learning_rate=2e-4, weight_decay=0, warmup_steps=20, save_every=10**9),
    shapes=128,
    real_share=0.4,
    check_batches=1,
)
