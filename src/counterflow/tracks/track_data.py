"""The contents of `Tracks`, which the file formats read and write."""

from dataclasses import dataclass

import numpy as np

from counterflow.media.video import Video
from counterflow.tracks.points import Points
from counterflow.tracks.raster import Raster, raster_of


@dataclass
class TrackData:
    xy: np.ndarray  # float32 [T,N,2]
    visible: np.ndarray  # bool [T,N]
    error: np.ndarray  # float32 [T,N], expected, in pixels
    time: np.ndarray  # float64 [T], seconds
    points: Points  # the queries
    size: tuple[int, int] | None  # the picture's (width, height), unless loaded from a CSV that lacks it
    raster: Raster | None = None  # of anamorphic or mirrored video
    has_clock: bool = False  # whether `time` is in seconds, and not frame numbers

    def __post_init__(self) -> None:
        self.has_clock = self.has_clock or self.mean_rate() != 1

    def set_video(self, video: Video) -> None:
        """Record what exports need to know of the tracked video."""
        self.size, self.raster = (video.width, video.height), raster_of(video)
        self.has_clock = self.has_clock or bool(video.fps)

    def anchored(self) -> np.ndarray:
        """bool [T,N]: where a point was given or corrected."""
        flags = np.zeros_like(self.visible)
        flags[self.points.anchors.frame, self.points.anchors.point] = True
        return flags

    def mean_rate(self) -> float:
        """Frames for each unit of `time`, or 1 if unknown. Frames that a table left out have no time."""
        if not len(timed := np.flatnonzero(np.isfinite(self.time))):
            return 1
        first, start = (timed[0], self.time[timed[0]]) if len(timed) > 1 else (0, 0)
        frames, duration = timed[-1] - first, self.time[timed[-1]] - start
        return float(frames / duration) if frames and duration > 0 else 1
