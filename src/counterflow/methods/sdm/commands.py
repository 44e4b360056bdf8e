"""Split a video's motion into the dominant one and the rest."""

from pathlib import Path
from typing import Annotated

import numpy as np
from tyro.conf import arg

from counterflow.console.options import (
    Command,
    Count,
    Data,
    Json,
    MaybeCount,
    OneVideo,
    Weights,
    at_least,
    check_output,
)
from counterflow.console.show import progress_bar, show_columns, show_sheet
from counterflow.media.sources import open_video
from counterflow.media.writer import PICTURE_SUFFIXES, VIDEO_SUFFIXES, write_video
from counterflow.methods.sdm.spec import METHOD
from counterflow.utils.progress import reporting
from counterflow.utils.tables import write_table

SHIPPED = Weights("sdm")
Start = Annotated[int, arg(help="The frame to start from.")]
Picture = Annotated[Path, arg(help="Write the picture here, as .png or .jpg.")]


def split(
    video: OneVideo,
    out: Path = Path("motion.csv"),
    render: Path | None = None,
    step: MaybeCount = None,
    weights: Weights = SHIPPED,
) -> None:
    """Give a video's dominant motion for each frame, and show what moves independently of it.

    Args:
        out: Write the motion here, as .csv.
        render: Draw the split over the video, as .mp4, .mov, .mkv or .gif.
        step: Look at one frame in this many. Raise it for slow motion. The default is 0.2 seconds' worth.
    """
    clip = video.open()
    check_output(out, [".csv"], clip.files)
    check_output(render, VIDEO_SUFFIXES, clip.files)

    from counterflow.methods.sdm.split import draw_split, split_motion

    with progress_bar("Splitting") as progress:
        found = split_motion(METHOD.load(*weights), clip, step, progress)
    dx, dy, zoom, turn = found.motion.T
    values = np.column_stack([clip.times(), dx, dy, np.exp(zoom), np.degrees(turn), found.independent.max((1, 2))])
    rows = ([frame, *row] for frame, row in enumerate(values.round(5).tolist()))
    write_table(out, [["frame", "time", "dx", "dy", "zoom", "turn", "independent"], *rows])
    if render:
        with progress_bar("Drawing") as progress:
            write_video(render, reporting(draw_split(clip, found), len(values), progress), clip.fps)
    print(f"Wrote {out}" + (f" and {render}" if render else ""))


def stages(video: OneVideo, frame: Start = 0, out: Picture = Path("stages.png"), weights: Weights = SHIPPED) -> None:
    """Map the error of copying a frame, and what is left of it after each stage."""
    clip = video.open()
    check_output(out, PICTURE_SUFFIXES, clip.files)

    from counterflow.methods.sdm.pictures import draw_stages, read_clip

    network = METHOD.load(*weights)
    show_sheet(out, draw_stages(network, read_clip(network, clip, frame)), 180)


def extrapolate(
    video: OneVideo,
    motion_from: Path | None = None,
    frame: Start = 0,
    steps: Count = 3,
    out: Picture = Path("extrapolated.png"),
    weights: Weights = SHIPPED,
) -> None:
    """Carry a clip's features on under its own motion, or swap in another clip's.

    Args:
        motion_from: Take the motion from the start of this video.
        steps: How many times to apply it.
    """
    clip, other = video.open(), open_video(motion_from) if motion_from else None
    check_output(out, PICTURE_SUFFIXES, [*clip.files, *(other.files if other else ())])

    from counterflow.methods.sdm.pictures import draw_continuation, read_clip

    network = METHOD.load(*weights)
    scene = read_clip(network, clip, frame)
    show_sheet(out, draw_continuation(network, scene, read_clip(network, other, 0) if other else scene, steps), 180)


def score(
    data: Data, /, count: Annotated[int, at_least(16)] = 600, json: Json = None, weights: Weights = SHIPPED
) -> None:
    """Run the linear probe suite, beside the CLS and average-pool baselines and the model's untrained self.

    Args:
        count: Clips to generate. Probes are fitted on three quarters of them.
    """

    from counterflow.methods.sdm.scores import score_all

    show_columns(weights.model, score_all(METHOD.load(*weights), data, count), json)


COMMANDS: list[Command] = [split, stages, extrapolate, score]
