"""The functions behind `counterflow.track`, `match`, `flow`, `good_points` and `Tracker`."""

import os

import numpy as np
from numpy.typing import ArrayLike

from counterflow.catalog import ModelLike, load_model
from counterflow.media.sources import PictureLike, VideoLike, open_video, read_picture
from counterflow.tracking.clip import track_clip
from counterflow.tracking.live import LiveTracker
from counterflow.tracking.pairs import flow_pair, match_pair
from counterflow.tracks import picking
from counterflow.tracks.points import PointsLike, as_points, as_positions
from counterflow.tracks.points_file import read_points
from counterflow.tracks.results import Flow, Matches, Tracks
from counterflow.utils.files import PathLike
from counterflow.utils.limits import Span, check_rate, check_span
from counterflow.utils.progress import Progress


def track(
    video: VideoLike,
    points: PointsLike | PathLike,
    *,
    model: ModelLike = "fast",
    backward: bool = True,
    frames: Span = (0, None),
    fps: float | None = None,
    channel: int | str | None = None,
    slice: int | str | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Tracks:
    """Follow points through a video.

    Args:
        video: A file, a folder or glob of images, or frames [T,H,W,3] in RGB.
        points: [N,2] as (x, y) on frame 0, [N,3] as (frame, x, y), a points file or a DataFrame. Or a
            dictionary from each name to such rows, all of which its track will pass through.
        model: A name, a path to weights, or a loaded model.
        backward: Also track each point back from its frame to the start.
        frames: Track only from the first of these frames to just before the second.
        fps: Time the frames at this rate, in place of the video's own clock.
        channel: Which channel of a microscope's recording, by number from 0 or by name.
        slice: Which Z slice of it.
        device: A torch device, such as "cpu" or "cuda".
        progress: Called with (steps done, steps in all) after every frame.
    """
    check_rate(fps)
    (start, stop), clip = check_span(frames), open_video(video, channel=channel, slice=slice)
    if isinstance(points, str | os.PathLike):
        points = read_points(points, start, clip)
    tracks = track_clip(
        load_model(model, device), clip, as_points(points, None, start, clip), backward, progress, start, stop
    )
    if fps is not None:
        tracks.time, tracks.has_clock = np.arange(len(tracks.time)) / fps, True
    return tracks


def match(
    a: PictureLike, b: PictureLike, points: ArrayLike, *, model: ModelLike = "fast", device: str = "auto"
) -> Matches:
    """Find the points [N,2] of picture `a` in picture `b`."""
    return match_pair(load_model(model, device), read_picture(a), read_picture(b), as_positions(points))


def flow(a: PictureLike, b: PictureLike, *, model: ModelLike = "fast", device: str = "auto") -> Flow:
    """Find where every pixel of picture `a` goes in picture `b`."""
    return flow_pair(load_model(model, device), read_picture(a), read_picture(b))


def good_points(picture: PictureLike, count: int = 100, mask: ArrayLike | None = None) -> np.ndarray:
    """Up to `count` corners [N,2] that are good to track, where `mask` [H,W] is not 0."""
    return picking.good_points(read_picture(picture), count, mask)


class Tracker(LiveTracker):
    """Live tracking: `add` points, `step` with each frame, `drop` points or `reset` at any time."""

    def __init__(self, model: ModelLike = "fast", *, device: str = "auto") -> None:
        super().__init__(load_model(model, device))
