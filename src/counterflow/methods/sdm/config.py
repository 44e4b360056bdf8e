"""Settings of SDM and of its training. The defaults are the paper's, as far as they are known."""

from dataclasses import dataclass, replace

from counterflow.data.config import VideoConfig
from counterflow.training.config import DEBUG_LOOP, LoopConfig
from counterflow.utils.errors import ConfigError, check_at_least, check_at_most

PATCH = 14


@dataclass(frozen=True, kw_only=True)
class SdmConfig:
    encoder: str = "facebook/dinov2-with-registers-base"
    """The frozen DINOv2: a name on Hugging Face, or a folder."""
    encoder_width: int = 768
    encoder_blocks: tuple[int, ...] = tuple(range(1, 13))
    """The blocks whose outputs are joined, counted from 1."""
    frames: int = 5
    frame_seconds: float = 0.5
    """Time between a clip's frames."""
    side: int = 224
    width: int = 768
    heads: int = 12
    extractor_depth: int = 4
    predictor_depth: int = 2
    compare_neighbours: bool = False
    """Tell the extractors how alike each patch is to those round it in the other frame. Not in the paper."""

    def __post_init__(self) -> None:
        check_at_least(self, frames=2, frame_seconds=1e-3, side=2 * PATCH, heads=1, width=4 * self.heads)
        check_at_least(self, extractor_depth=1, predictor_depth=1, encoder_width=1)
        if self.side % PATCH or self.width % (4 * self.heads) or not self.encoder_blocks:
            raise ConfigError(f"side must be a multiple of {PATCH}, width of 4 x heads, and some block must be named")

    @property
    def grid(self) -> int:
        return self.side // PATCH


@dataclass(frozen=True, kw_only=True)
class SdmTraining:
    loop: LoopConfig
    model: SdmConfig = SdmConfig()
    footage: VideoConfig = VideoConfig(frame_area=240 * 427)
    clips: int = 32
    """Batch size of each process, in clips."""
    real_share: float = 0.5
    """Share of them that are real video. The others are pseudo-motion, with weak labels."""
    different_batches: int | None = None
    """Reuse this many batches, and keep their frozen features in the run's folder. None makes each afresh."""
    copy_step: int | None = None
    """At this step, the residual stage starts again from the primary one's weights. Not in the paper."""
    check_clips: int = 256
    """Clips in the held-out check, on which the readout of camera motion is fitted too."""

    def __post_init__(self) -> None:
        check_at_least(self, clips=4, real_share=0, different_batches=1, check_clips=8)
        check_at_most(self, real_share=1)


_SMALL = SdmConfig(
    encoder="facebook/dinov2-small",
    encoder_width=384,
    encoder_blocks=(4, 8, 12),
    frames=3,
    frame_seconds=0.2,
    side=112,
    width=96,
    heads=4,
    extractor_depth=2,
    compare_neighbours=True,
)
_SMALL_FRAMES = VideoConfig(frame_area=120 * 213)
PRESETS = {
    "debug": SdmTraining(
        loop=DEBUG_LOOP,
        model=replace(_SMALL, encoder_blocks=(4,), side=42, width=16, extractor_depth=1, predictor_depth=1),
        footage=_SMALL_FRAMES,
        clips=4,
        real_share=0.25,
        different_batches=2,
        check_clips=8,
    ),
    "laptop": SdmTraining(
        loop=LoopConfig(steps=3_000, learning_rate=3e-3),
        model=_SMALL,
        footage=_SMALL_FRAMES,
        clips=16,
        real_share=0.25,
        different_batches=200,
        copy_step=1_500,
    ),
    # For 4 processes.
    "paper": SdmTraining(
        loop=LoopConfig(
            steps=200_000,
            optimizer="adamw",
            learning_rate=6.25e-5,
            weight_decay=0.05,
            warmup_steps=1000,
            save_every=5000,
        )
    ),
}
