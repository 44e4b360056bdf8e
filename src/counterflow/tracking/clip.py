"""Tracking through a whole clip: one live tracker going forwards, and one going back."""

from collections.abc import Iterable, Iterator

import numpy as np

from counterflow.errors import InputError
from counterflow.limits import check_point_count
from counterflow.media.video import Video
from counterflow.progress import Progress
from counterflow.tracking.live import LiveTracker
from counterflow.tracking.model import MotionModel
from counterflow.tracks.points import Points, check_inside
from counterflow.tracks.results import Tracks


def track_clip(
    model: MotionModel, video: Video, points: Points, backward: bool = True, progress: Progress | None = None
) -> Tracks:
    check_inside(points.xy, video.width, video.height)
    check_point_count(len(points), video.expected_frames)
    last_query = int(points.frame.max())
    if last_query >= video.expected_frames:
        _check_in_clip(last_query, video.count_frames(), video)
    tracks = Tracks.blank(video.expected_frames, points, (video.width, video.height))
    steps = video.expected_frames + (last_query if backward else 0)
    times: list[float] = []

    def forwards() -> Iterator[tuple[int, np.ndarray]]:
        for index, frame in enumerate(video):
            times.append(frame.time)
            if index == len(tracks.xy):
                tracks.resize(2 * index)
            yield index, frame.rgb
            if progress:
                progress(index + 1, steps)

    def backwards() -> Iterator[tuple[int, np.ndarray]]:
        for done, rgb in enumerate(video.backwards(last_query)):
            yield last_query - done, rgb
            if progress:
                progress(len(times) + done, len(times) + last_query)

    _sweep(model, forwards(), tracks, starts=points.frame)
    _check_in_clip(last_query, len(times), video)
    tracks.resize(len(times))
    tracks.time[:] = times
    if backward and last_query > 0:
        _sweep(model, backwards(), tracks, starts=np.where(points.frame > 0, points.frame, -1))
    return tracks


def _sweep(model: MotionModel, frames: Iterable[tuple[int, np.ndarray]], tracks: Tracks, starts: np.ndarray) -> None:
    """Fill in `tracks` along `frames`, taking up each point at its frame in `starts`."""
    tracker, held = LiveTracker(model), np.empty(0, np.int64)
    for index, rgb in frames:
        found = tracker.step(rgb)
        tracks.xy[index, held] = found.xy
        tracks.visible[index, held], tracks.error[index, held] = found.visible, found.error
        if len(new := np.flatnonzero(starts == index)):
            tracker.add(tracks.points.xy[new])
            held = np.concatenate([held, new])
            tracks.xy[index, new] = tracks.points.xy[new]
            tracks.visible[index, new], tracks.error[index, new] = True, 0


def _check_in_clip(frame: int, length: int, video: Video) -> None:
    if frame >= length:
        raise InputError(f"a point is on frame {frame}, but {video.name} has frames 0 to {length - 1}")
