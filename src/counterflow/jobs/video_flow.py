"""Flow between each frame of a video and the next."""

import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import numpy as np

from counterflow.drawing.wheel import draw_flow, flow_scale
from counterflow.media.video import Frame, Video
from counterflow.media.writer import write_video
from counterflow.tracking.model import MotionModel
from counterflow.tracking.pairs import flow_pair
from counterflow.utils.errors import InputError
from counterflow.utils.files import atomic_folder
from counterflow.utils.progress import Progress, reporting


def write_video_flow(
    model: MotionModel, video: Video, folder: Path | None, suffix: str, render: Path | None, progress: Progress | None
) -> None:
    """Write a file for each pair into a new `folder`, and a colour-wheel video to `render`."""
    if video.expected_frames < 2:
        raise InputError(f"{video.name} has one frame, and flow needs two")
    model.expect_flow(video.height, video.width, video.expected_frames - 1)
    # The video has one colour scale, known only at the end, so flow waits on disk until then.
    with atomic_folder(folder) if folder else nullcontext() as scratch, tempfile.TemporaryFile() as spool:
        times, scale = list[float](), 0.0
        for before, after in reporting(pairwise(video), video.expected_frames - 1, progress):
            flow = flow_pair(model, before.rgb, after.rgb)
            if scratch:
                flow.save(scratch / f"{len(times):06}{suffix}")
            if render:
                np.save(spool, flow.uv.astype(np.float16))
                scale = max(scale, flow_scale(flow.uv))
            times.append(before.time)

        def pictures() -> Iterator[Frame]:
            spool.seek(0)
            for time in times:
                yield Frame(draw_flow(np.load(spool).astype(np.float32), scale), time)

        if render:
            write_video(render, pictures(), video.fps)
