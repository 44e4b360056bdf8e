"""Tracking through a whole clip: one live tracker going forwards, and one going back."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InputError
from counterflow.limits import check_point_count
from counterflow.media.video import StillSequence, Video
from counterflow.progress import Progress
from counterflow.tracking.live import LiveTracker
from counterflow.tracking.model import MotionModel
from counterflow.tracking.overlap import made_ahead
from counterflow.tracks.points import Points, as_points, check_inside
from counterflow.tracks.results import Tracks

FEW_POINTS = 300  # up to here, encoding a frame is work enough for half of the cores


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
    model.expect(len(points) * (video.expected_frames - 1) - (0 if backward else int(points.frame.sum())))
    times: list[float] = []

    def forwards() -> Iterator[tuple[int, np.ndarray]]:
        for index, frame in enumerate(video):
            times.append(frame.time)
            yield index, frame.rgb

    def sweeps() -> Generator[None]:
        yield from _sweep(model, forwards(), tracks, points.frame)
        _check_in_clip(last_query, len(times), video)
        if backward and last_query > 0:
            backwards = zip(range(last_query, -1, -1), video.backwards(last_query), strict=True)
            yield from _sweep(model, backwards, tracks, np.where(points.frame > 0, points.frame, -1))

    with closing(sweeps()) as work:
        for done, _ in enumerate(work, 1):
            if progress:
                progress(min(done, steps), steps)
    tracks.resize(len(times))
    tracks.time[:] = times
    return tracks


def track_frames(model: MotionModel, frames: Iterable[np.ndarray], asked: Tensor, xy: Tensor) -> tuple[Tensor, Tensor]:
    """Positions [T,N,2] and visibility [T,N] of the points `xy`, from the frames `asked` onwards."""
    points = as_points(torch.column_stack([asked, xy]).numpy())
    tracks = track_clip(model, StillSequence(list(frames), "the shot"), points, backward=False)
    return torch.from_numpy(tracks.xy), torch.from_numpy(tracks.visible)


def _sweep(
    model: MotionModel, frames: Iterable[tuple[int, np.ndarray]], tracks: Tracks, starts: np.ndarray
) -> Iterator[None]:
    """Fill in `tracks` along `frames`, pausing after each, and take up each point at its frame in `starts`."""
    share_cores = len(starts) <= FEW_POINTS

    @torch.inference_mode()
    def prepare() -> Iterator[tuple[int, np.ndarray, object]]:
        begun = False
        for index, rgb in frames:
            begun = begun or index in starts
            yield index, rgb, model.encode(rgb) if begun and share_cores else None

    tracker, held = LiveTracker(model), np.empty(0, np.int64)
    with made_ahead(prepare(), share_cores) as prepared:
        for index, rgb, encoded in prepared:
            if index == len(tracks.xy):  # the container promised too few
                tracks.resize(2 * index)
            found = tracker.step_encoded(rgb, encoded)
            tracks.xy[index, held] = found.xy
            tracks.visible[index, held], tracks.error[index, held] = found.visible, found.error
            if len(new := np.flatnonzero(starts == index)):
                tracker.add(tracks.points.xy[new])
                held = np.concatenate([held, new])
                tracks.xy[index, new] = tracks.points.xy[new]
                tracks.visible[index, new], tracks.error[index, new] = True, 0
            yield


def _check_in_clip(frame: int, length: int, video: Video) -> None:
    if frame >= length:
        raise InputError(f"a point is on frame {frame}, but {video.name} has frames 0 to {length - 1}")
