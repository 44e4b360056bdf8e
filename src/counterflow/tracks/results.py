"""What the library hands back. Positions are (x, y) in the user's pixels; (0, 0) is the first pixel's centre."""

from dataclasses import dataclass

import numpy as np

from counterflow.files import PathLike
from counterflow.tracks.flow_files import write_flow
from counterflow.tracks.points import Points
from counterflow.tracks.track_files import write_tracks


@dataclass(frozen=True)
class Matches:
    """N points in one frame."""

    xy: np.ndarray  # float32 [N,2]
    visible: np.ndarray  # bool [N]
    error: np.ndarray  # float32 [N], expected, in pixels


@dataclass(frozen=True)
class Flow:
    """Where every pixel of one picture goes in another."""

    uv: np.ndarray  # float32 [H,W,2], right and down
    visible: np.ndarray  # bool [H,W]
    error: np.ndarray  # float32 [H,W], expected, in pixels

    def save(self, path: PathLike) -> None:
        """Write Middlebury `.flo`, KITTI `.png`, or `.npz` with all three arrays."""
        write_flow(path, self.uv, self.visible, self.error)


@dataclass
class Tracks:
    """N points through T frames. A hidden point has a best guess; a frame that was not tracked has NaN."""

    xy: np.ndarray  # float32 [T,N,2]
    visible: np.ndarray  # bool [T,N]
    error: np.ndarray  # float32 [T,N], expected, in pixels
    time: np.ndarray  # float64 [T], seconds
    points: Points  # what was asked
    size: tuple[int, int]  # the picture's (width, height)

    @classmethod
    def blank(cls, frames: int, points: Points, size: tuple[int, int]) -> "Tracks":
        shape = (frames, len(points))
        xy, error = np.full((*shape, 2), np.nan, np.float32), np.full(shape, np.nan, np.float32)
        return cls(xy, np.zeros(shape, bool), error, np.full(frames, np.nan), points, size)

    def resize(self, frames: int) -> None:
        """Cut to `frames`, or add blank frames."""
        more = Tracks.blank(max(frames - len(self.xy), 0), self.points, self.size)
        for name in ("xy", "visible", "error", "time"):
            old, new = getattr(self, name), getattr(more, name)
            setattr(self, name, np.concatenate([old, new]) if len(new) else old[:frames])

    def save(self, path: PathLike) -> None:
        """Write `.csv`, with a row for each frame and point, or `.npz`."""
        write_tracks(path, self)
