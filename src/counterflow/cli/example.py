"""`counterflow example`."""

from pathlib import Path
from typing import Annotated

from counterflow.console.options import Count, writes
from counterflow.console.show import progress_bar
from counterflow.media.writer import VIDEO_SUFFIXES, write_video
from counterflow.utils.progress import reporting

WIDTH, HEIGHT = 854, 480


def example(out: Annotated[Path, writes(*VIDEO_SUFFIXES)], frames: Count = 60) -> None:
    """Generate an 854x480 clip to try things on.

    Args:
        out: The video to write: .mp4, .mov, .mkv or .gif.
        frames: Its length.
    """

    from counterflow.synth.example import FPS, example_frames

    with progress_bar("Rendering") as progress:
        write_video(out, reporting(example_frames(frames, WIDTH, HEIGHT), frames, progress), FPS)
    print(f"Wrote {out}")
