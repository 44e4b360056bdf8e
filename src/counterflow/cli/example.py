"""`counterflow example`."""

from pathlib import Path

from counterflow.console.options import require_at_least
from counterflow.console.show import progress_bar
from counterflow.media.writer import VIDEO_SUFFIXES, write_video
from counterflow.utils.files import check_outputs, suffix_among
from counterflow.utils.progress import reporting

WIDTH, HEIGHT = 854, 480


def example(out: Path, frames: int = 60) -> None:
    """Generate an 854x480 clip to try things on.

    Args:
        out: The video to write: .mp4, .mov, .mkv or .gif.
        frames: Its length.
    """
    require_at_least(1, frames=frames)
    suffix_among(out, VIDEO_SUFFIXES)
    check_outputs([out])

    from counterflow.synth.example import FPS, example_frames

    with progress_bar("Rendering") as progress:
        write_video(out, reporting(example_frames(frames, WIDTH, HEIGHT), frames, progress), FPS)
    print(f"Wrote {out}")
