"""What the library hands back. Positions are (x, y) in the user's pixels; (0, 0) is the first pixel's centre."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from counterflow.tracks.flow_files import write_flow
from counterflow.tracks.formats import FormatName, format_for
from counterflow.tracks.points import Points
from counterflow.tracks.track_data import TrackData
from counterflow.tracks.track_files import read_csv, read_npz, video_columns
from counterflow.utils.extras import require_extra
from counterflow.utils.files import PathLike, suffix_among

if TYPE_CHECKING:
    import pandas

Array = TypeVar("Array", bound=Any)  # NumPy's for users, and torch's inside a model


class Matches(NamedTuple, Generic[Array]):
    """N points in one frame. Inside the library, any array of them."""

    xy: Array  # float32 [N,2]
    visible: Array  # bool [N]
    error: Array  # float32 [N], expected, in pixels

    @staticmethod
    def blank(*shape: int) -> "Matches[np.ndarray]":
        xy, error = (np.full(size, np.nan, np.float32) for size in ((*shape, 2), shape))
        return Matches(xy, np.zeros(shape, bool), error)

    @staticmethod
    def exact(xy: np.ndarray) -> "Matches[np.ndarray]":
        return Matches(xy, np.ones(xy.shape[:-1], bool), np.zeros(xy.shape[:-1], np.float32))

    def at(self, index: Any) -> "Matches":
        return Matches(*(part[index] for part in self))

    def put(self, index: Any, found: "Matches") -> None:
        self.xy[index], self.visible[index], self.error[index] = found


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
class Tracks(TrackData):
    """N points through T frames. A hidden point has a best guess; a frame that was not tracked has NaN."""

    @classmethod
    def blank(cls, frames: int, points: Points, size: tuple[int, int] | None) -> "Tracks":
        return cls(*Matches.blank(frames, len(points)), np.full(frames, np.nan), points, size)

    @classmethod
    def load(cls, path: PathLike) -> "Tracks":
        """From the `.csv` or `.npz` that `save` writes by default."""
        read = read_csv if suffix_among(path, (".csv", ".npz")) == ".csv" else read_npz
        return cls(**vars(read(Path(path))))

    def save(self, path: PathLike, format: FormatName | None = None) -> None:
        """Write `.csv`, `.npz`, CVAT's `.xml` or After Effects' `.txt`; or, by `format`, another tool's CSV."""
        format_for(path, format).write(Path(path), self)

    @property
    def found(self) -> Matches:
        return Matches(self.xy, self.visible, self.error)

    def speed(self) -> np.ndarray:
        """[T-1,N] from each frame to the next, in pixels for each unit of `time`. NaN unless visible in both."""
        steps = np.linalg.norm(np.diff(self.xy, axis=0), axis=-1) / np.diff(self.time)[:, None]
        return np.where(self.visible[:-1] & self.visible[1:], steps, np.nan)

    def to_napari(self) -> np.ndarray:
        """Rows of (point's number, frame, y, x) for `viewer.add_tracks`. Hidden ones are left out."""
        point, frame = np.nonzero(self.visible.T)
        return np.column_stack([point, frame, self.xy[frame, point, ::-1]])

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each frame and point, as in the CSV."""
        require_extra("pandas", "to_pandas")
        import pandas

        frame, point = np.indices(self.visible.shape).reshape(2, -1)
        names = pandas.Categorical.from_codes(point, list(self.points.names))
        maps = {"x": self.xy[..., 0], "y": self.xy[..., 1], "visible": self.visible, "error": self.error}
        columns = {name: values.ravel() for name, values in (maps | {"query": self.anchored()}).items()}
        return pandas.DataFrame(
            {"frame": frame, "time": self.time[frame], "name": names} | columns | video_columns(self)
        )

    def resize(self, frames: int) -> None:
        """Cut to `frames`, or add blank frames."""
        more = Tracks.blank(max(frames - len(self.xy), 0), self.points, self.size)
        for name in ("xy", "visible", "error", "time"):
            old, new = getattr(self, name), getattr(more, name)
            setattr(self, name, np.concatenate([old, new]) if len(new) else old[:frames])
