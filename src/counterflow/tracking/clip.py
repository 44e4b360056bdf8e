"""Tracking through a whole clip: one sweep going forwards, and one going back."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from counterflow.media.video import StillSequence, Video
from counterflow.tracking.model import MotionModel
from counterflow.tracking.segments import plan_segments, stitch
from counterflow.tracking.sweep import Sweep
from counterflow.tracks.points import Points, as_points, check_inside
from counterflow.tracks.results import Matches, Tracks
from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_point_count
from counterflow.utils.progress import Progress

NO_END = 2**62


def track_clip(
    model: MotionModel,
    video: Video,
    points: Points,
    backward: bool = True,
    progress: Progress | None = None,
    start: int = 0,
    stop: int | None = None,
) -> Tracks:
    """Frames from `start` to just before `stop` are tracked. The result has a row for every frame of the video."""
    anchors, end = points.anchors, min(stop or NO_END, video.expected_frames)
    check_inside(anchors.xy, video.width, video.height)
    check_point_count(len(points), video.expected_frames)
    if (latest := int(anchors.frame.max())) >= video.expected_frames:
        _check_in_clip(latest, video.count_frames(), video)
    if (outside := (anchors.frame < start) | (anchors.frame >= (stop or NO_END))).any():
        raise InputError(f"a point is on frame {anchors.frame[outside][0]}, outside the frames {start}:{stop or ''}")
    forward, back = plan_segments(anchors, start if backward else None, (stop or NO_END) - 1)
    model.expect(int((forward.stop.clip(max=end - 1) - forward.start + back.start - back.stop).sum()))
    tracks, times = Tracks.blank(video.expected_frames, points, (video.width, video.height)), list[float]()
    # Between two anchors there are two answers. Only a point with several anchors needs room for the second.
    corrected = np.flatnonzero(np.bincount(anchors.point) > 1)
    backward_tracks = Matches.blank(latest + 1, len(corrected))
    back = back.where(back.start > back.stop)

    def forwards() -> Iterator[tuple[int, np.ndarray]]:
        for index, frame in enumerate(islice(video.frames(start), stop and stop - start), start):
            times.append(frame.time)
            yield index, frame.rgb

    def sweeps() -> Generator[None]:
        for index, segments, found in Sweep(model, forward).run(forwards()):
            if index >= len(tracks.xy):  # the container promised too few
                tracks.resize(2 * index)
            tracks.found.put((index, anchors.point[segments]), found)
            yield
        _check_in_clip(latest, start + len(times), video)
        if len(back.key):
            numbers = range(back.start.max(), back.stop.min() - 1, -1)
            for index, segments, found in Sweep(model, back).run(
                zip(numbers, video.backwards(numbers[0]), strict=False)
            ):
                point = anchors.point[segments]
                between = index >= points.frame[point]
                tracks.found.put((index, point[~between]), found.at(~between))
                backward_tracks.put((index, np.searchsorted(corrected, point[between])), found.at(between))
                yield

    steps = end - start + (int(back.start.max() - back.stop.min()) + 1 if len(back.key) else 0)
    with closing(sweeps()) as work:
        for done, _ in enumerate(work, 1):
            if progress:
                progress(min(done, steps), steps)
    every_time = video.times() if start or stop else np.array(times)
    tracks.resize(len(every_time))
    tracks.time[:] = every_time
    tracks.set_video(video)
    _apply_anchors(tracks.found, backward_tracks, points, corrected, math.hypot(video.width, video.height))
    return tracks


def track_frames(
    model: MotionModel, frames: Iterable[np.ndarray], query_frame: Tensor, xy: Tensor
) -> tuple[Tensor, Tensor]:
    """Positions [T,N,2] and visibility [T,N] of the points `xy`, from the frames `query_frame` onwards."""
    points = as_points(torch.column_stack([query_frame, xy]).numpy())
    tracks = track_clip(model, StillSequence(list(frames), "the shot"), points, backward=False)
    return torch.from_numpy(tracks.xy), torch.from_numpy(tracks.visible)


def _apply_anchors(
    found: Matches, backward_tracks: Matches, points: Points, corrected: np.ndarray, diagonal: float
) -> None:
    """Put every anchor in place, and stitch the forward segments in `found` to `backward_tracks`."""
    point, frame, xy = points.anchors
    found.put((points.frame, np.arange(len(points))), Matches.exact(points.xy))
    for anchor in np.flatnonzero(np.diff(point) == 0) + 1:
        span, column = slice(frame[anchor - 1], frame[anchor] + 1), np.searchsorted(corrected, point[anchor])
        found.put(
            (span, point[anchor]),
            stitch(found.at((span, point[anchor])), backward_tracks.at((span, column)), xy[anchor], diagonal),
        )


def _check_in_clip(frame: int, length: int, video: Video) -> None:
    if frame >= length:
        raise InputError(f"a point is on frame {frame}, but {video.name} has frames 0 to {length - 1}")
