"""The functions behind `counterflow.track`, `match`, `flow`, `render` and `Tracker`."""

import math
import os

import numpy as np
from numpy.typing import ArrayLike

from counterflow.catalog import ModelLike, load_model
from counterflow.drawing.trails import draw_tracks
from counterflow.errors import InputError
from counterflow.files import PathLike, check_outputs
from counterflow.media.sources import PictureLike, VideoLike, open_video, read_picture
from counterflow.media.writer import write_video
from counterflow.progress import Progress, reporting
from counterflow.tracking.clip import track_clip
from counterflow.tracking.live import LiveTracker
from counterflow.tracking.pairs import flow_pair, match_pair
from counterflow.tracks.points import Points, as_points, as_positions
from counterflow.tracks.points_file import read_points
from counterflow.tracks.results import Flow, Matches, Tracks


def track(
    video: VideoLike,
    points: ArrayLike | PathLike | Points,
    *,
    model: ModelLike = "fast",
    backward: bool = True,
    fps: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Tracks:
    """Follow points through a video.

    Args:
        video: A file, a folder or glob of images, or frames [T,H,W,3] in RGB.
        points: [N,2] as (x, y) on frame 0, [N,3] as (frame, x, y), or a points file.
        model: A name, a path to weights, or a loaded model.
        backward: Also track each point back from its frame to the start.
        fps: Time the frames at this rate, in place of the video's own clock.
        device: A torch device, such as "cpu" or "cuda".
        progress: Called with (steps done, steps in all) after every frame.
    """
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"fps must be above 0, not {fps}")
    asked = read_points(points) if isinstance(points, str | os.PathLike) else as_points(points)
    tracks = track_clip(load_model(model, device), open_video(video), asked, backward, progress)
    if fps is not None:
        tracks.time = np.arange(len(tracks.time)) / fps
    return tracks


def match(
    a: PictureLike, b: PictureLike, points: ArrayLike, *, model: ModelLike = "fast", device: str = "auto"
) -> Matches:
    """Find the points [N,2] of picture `a` in picture `b`."""
    return match_pair(load_model(model, device), read_picture(a), read_picture(b), as_positions(points))


def flow(a: PictureLike, b: PictureLike, *, model: ModelLike = "fast", device: str = "auto") -> Flow:
    """Find where every pixel of picture `a` goes in picture `b`."""
    return flow_pair(load_model(model, device), read_picture(a), read_picture(b))


def render(
    video: VideoLike, tracks: Tracks, path: PathLike, *, trail: int = 10, progress: Progress | None = None
) -> None:
    """Draw tracks over their video, with trails `trail` frames long, as `.mp4`, `.mov`, `.mkv` or `.gif`."""
    if trail < 0:
        raise InputError(f"trail must be 0 or more, not {trail}")
    clip = open_video(video)
    check_outputs([path], clip.files)
    write_video(path, reporting(draw_tracks(clip, tracks, trail), len(tracks.xy), progress), clip.fps)


class Tracker(LiveTracker):
    """Live tracking: `add` points, `step` with each frame, `drop` points or `reset` at any time."""

    def __init__(self, model: ModelLike = "fast", *, device: str = "auto") -> None:
        super().__init__(load_model(model, device))
