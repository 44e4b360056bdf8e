"""Settings of video datasets and of a teacher's labels."""

from dataclasses import dataclass

from counterflow.utils.errors import check_at_least


@dataclass(frozen=True, kw_only=True)
class VideoConfig:
    frame_area: int = 512 * 512
    """Larger frames are shrunk to this many pixels."""
    memory_gb: float = 4.0
    """Size of each process's frame buffer. A larger dataset is loaded one shard at a time."""
    turn_steps: int = 400
    """Training steps on each shard."""
    channel: str | None = None
    """Which channel of microscope recordings: a number from 0, or a name."""
    slice: str | None = None
    """Which Z slice of them."""

    def __post_init__(self) -> None:
        check_at_least(self, frame_area=32 * 32, memory_gb=1e-4, turn_steps=1)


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
    """The largest forward-backward error of a track that is kept, in pixels."""

    def __post_init__(self) -> None:
        check_at_least(self, shot_frames=2, frame_step=1, points=1, tolerance=0.01)
