"""Settings of W2Rep and of its training. The defaults are the paper's ViT-B."""

from dataclasses import dataclass, replace
from typing import Literal

from counterflow.data.config import VideoConfig
from counterflow.training.config import DEBUG_LOOP, LoopConfig
from counterflow.utils.errors import ConfigError, check_at_least, check_at_most

Variant = Literal["full", "cross-frame-only", "same-frame-only", "no-offset", "source-stop-gradient", "zero-context"]
Readout = Literal["joint", "independent"]


@dataclass(frozen=True, kw_only=True)
class W2RepConfig:
    variant: Variant = "full"
    """A row of the paper's Table 2."""
    frames: int = 8
    frame_seconds: float = 0.25
    """Time between a clip's frames."""
    side: int = 224
    patch: int = 16
    width: int = 768
    depth: int = 12
    heads: int = 12
    context_tokens: int = 16
    """Tokens in z(V), the summary of a clip."""
    predictor_width: int = 384
    predictor_depth: int = 6
    mask_blocks: int = 4
    """Blocks of patches that are hidden in every frame, and predicted."""
    centre_targets: bool = False
    """Take each position's mean over the batch from its targets, or a small model codes only position. Ours."""
    compare_frames: bool = False
    """In a clip, tell each patch how well it fits its past under each small shift. Ours."""
    rotary: bool = False
    """Give the predictor rotary positions too, with which it soon learns to copy from an offset. Ours."""
    open_gates: bool = False
    """Start the path from z(V) and the offset at full strength, and not near zero. Ours."""

    def __post_init__(self) -> None:
        check_at_least(
            self, frames=4, frame_seconds=1e-3, patch=1, side=6 * self.patch, depth=1, heads=1, mask_blocks=1
        )
        check_at_least(self, context_tokens=1, predictor_depth=1, width=8, predictor_width=8)
        if self.side % self.patch or any(w % 8 or w % self.heads for w in (self.width, self.predictor_width)):
            raise ConfigError("side must be a multiple of patch, and both widths of 8 and of heads")

    @property
    def grid(self) -> int:
        return self.side // self.patch


@dataclass(frozen=True, kw_only=True)
class W2RepTraining:
    loop: LoopConfig
    model: W2RepConfig = W2RepConfig()
    footage: VideoConfig = VideoConfig(frame_area=240 * 427)
    clips: int = 32
    """Batch size of each process, in clips."""
    real_share: float = 1.0
    """Share of them that are real video. The others are pseudo-motion."""
    momentum: float = 0.996
    """Share of the target encoder that is kept at the first step. It rises to 1."""
    check_clips: int = 128
    """Clips of each kind in the held-out check."""

    def __post_init__(self) -> None:
        check_at_least(self, clips=2, real_share=0, momentum=0, check_clips=4)
        check_at_most(self, real_share=1, momentum=1)


_SMALL = W2RepConfig(
    side=64,
    patch=8,
    width=64,
    depth=3,
    heads=2,
    context_tokens=8,
    predictor_width=64,
    predictor_depth=3,
    mask_blocks=2,
    centre_targets=True,
    compare_frames=True,
    rotary=True,
    open_gates=True,
)
_SMALL_FRAMES = VideoConfig(frame_area=120 * 213)
PRESETS = {
    "debug": W2RepTraining(
        loop=DEBUG_LOOP,
        model=replace(_SMALL, frames=4, side=48, width=16, depth=1, predictor_width=16, predictor_depth=1),
        footage=_SMALL_FRAMES,
        clips=4,
        real_share=0.5,
        momentum=0.9,
        check_clips=4,
    ),
    "laptop": W2RepTraining(
        loop=LoopConfig(steps=2_000, learning_rate=3e-3, warmup_steps=100),
        model=_SMALL,
        footage=_SMALL_FRAMES,
        clips=16,
        real_share=0.5,
    ),
    # For 8 processes.
    "paper": W2RepTraining(
        loop=LoopConfig(
            steps=100_000, optimizer="adamw", learning_rate=1e-3, weight_decay=0.2, warmup_steps=10_000, save_every=2000
        )
    ),
}
