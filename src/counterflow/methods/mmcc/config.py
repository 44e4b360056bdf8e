"""Settings of MMCC and of its training."""

from dataclasses import dataclass
from typing import Literal

from counterflow.training.config import DEBUG_LOOP, LoopConfig, Run
from counterflow.utils.errors import ConfigError, check_at_least

FRAMES, TEXT = 0, 1  # the modalities
WHISPER = "openai/whisper-small"


@dataclass(frozen=True, kw_only=True)
class MmccConfig:
    image_encoder: str = "facebook/dinov2-small"
    """A frozen DINOv2: a name on Hugging Face, or a folder."""
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A frozen sentence-transformer."""
    image_width: int = 384
    """Width of the image encoder's output."""
    text_width: int = 384
    width: int = 256
    temperature: float = 0.1

    def __post_init__(self) -> None:
        check_at_least(self, image_width=1, text_width=1, width=2, temperature=1e-3)


@dataclass(frozen=True, kw_only=True)
class MmccTraining:
    loop: LoopConfig
    model: MmccConfig = MmccConfig()
    windows: int = 16
    """Batch size of each process, in windows."""
    window_utterances: int = 16
    """A window is a run of at most this many utterances, with the frames of their time."""
    window_frames: int = 64
    """At most this many of those frames are kept."""
    starts: int = 3
    """Cycles from each modality, in each window."""
    dropout: float = 0.0
    """Share of the frozen features that is dropped."""
    modalities: Literal["both", "frames", "text"] = "both"
    """With one only, cycles stay in it and take no counterpart."""
    cycle: bool = True
    """The loss for not coming back to the start."""
    stillness: bool = True
    """The loss for a future that is a near copy of the start."""
    direction: bool = True
    """The losses that make the edges point forwards and backwards unaided."""
    restrict_forward: bool = True
    """A cycle's future must be later than its start."""
    restrict_backward: bool = False
    """Its return must be earlier than its future."""
    curriculum: bool = True
    """At first, matching by timestamps outweighs all else."""
    uniform_starts: bool = False
    """Start anywhere, and not mostly from nodes that have a good counterpart."""

    def __post_init__(self) -> None:
        check_at_least(self, windows=1, window_utterances=2, window_frames=2, starts=1, dropout=0)
        if self.dropout >= 1:
            raise ConfigError(f"dropout must be below 1, not {self.dropout}")


PRESETS = {
    "debug": MmccTraining(loop=DEBUG_LOOP, model=MmccConfig(width=16), windows=2),
    "laptop": MmccTraining(
        loop=LoopConfig(steps=400, learning_rate=3e-3, weight_decay=0.3),
        model=MmccConfig(width=128),
        dropout=0.6,
    ),
    # The paper's width, as recalled. It trains its encoders too, where these stay frozen.
    "paper": MmccTraining(
        loop=LoopConfig(steps=100_000, optimizer="adamw", learning_rate=1e-3, weight_decay=0.01, save_every=5_000),
        model=MmccConfig(width=512),
        windows=64,
    ),
}


@dataclass(frozen=True, kw_only=True)
class MmccRun(Run):
    whisper: str = WHISPER
    """The model that transcribes a video with no subtitles: a name on Hugging Face, or a folder."""
