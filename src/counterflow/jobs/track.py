"""What `counterflow track` is points to do to a video, as plain data that another process can be handed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import UseAppendAction, arg

from counterflow.catalog import check_model_name
from counterflow.console.options import Channel, Device, Format, Frames, MaybeCount, Slice, parse_frames, parse_point
from counterflow.jobs.model_options import Model
from counterflow.media.sources import VideoLike, open_video, read_mask
from counterflow.media.video import Video
from counterflow.tracks.picking import good_points, grid
from counterflow.tracks.points import Points, as_points, check_inside
from counterflow.tracks.points_file import read_points
from counterflow.tracks.results import Tracks
from counterflow.training.config import MODEL_FILE
from counterflow.utils.errors import InputError
from counterflow.utils.files import check_outputs
from counterflow.utils.limits import Span, check_rate
from counterflow.utils.model_names import split_name
from counterflow.utils.progress import Progress

MASK_POINTS = 100  # chosen under a mask, if nothing else says how


@dataclass(frozen=True, kw_only=True)
class Request:
    point: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="X,Y[,FRAME]")] = ()
    """A point to track. Repeat it for more."""
    points: Path | None = None
    """A table of x and y, and optionally frame and name; or points from Fiji, napari, DeepLabCut or SLEAP."""
    grid: int | None = None
    """Track N x N evenly spaced points of the first frame."""
    auto: MaybeCount = None
    """Track up to N corners of the first frame."""
    mask: Path | None = None
    """A picture the size of the video. Points are chosen only where it is not black."""
    frames: Frames = ":"
    backward: bool = True
    """Also track each point back from its frame to the start."""
    fps: float | None = None
    """Time the frames at this rate. Images have no clock of their own."""
    format: Format = None
    channel: Channel = None
    slice: Slice = None
    model: Model = "fast"
    device: Device = "auto"

    def check(self) -> None:
        ways = sum([bool(self.queries), self.points is not None, self.grid is not None, self.auto is not None])
        if ways > 1 or not (ways or self.mask):
            raise InputError("say which points to track, with exactly one of --point, --points, --grid and --auto")
        if self.mask and (self.point or self.points):
            raise InputError("--mask needs --grid or --auto, and cannot choose among given points")
        check_rate(self.fps)
        check_model_name(self.model)

    @property
    def span(self) -> Span:
        return parse_frames(self.frames)

    @property
    def queries(self) -> list[tuple[float, float, float]]:
        """Those of `--point`, as (frame, x, y)."""
        start = self.span[0]
        return [(frame, x, y) for x, y, frame in (parse_point(text, start) for text in self.point)]

    @property
    def files(self) -> list[Path]:
        weights = Path(split_name(self.model)[0])
        return [path for path in (self.points, self.mask, weights, weights / MODEL_FILE) if path and path.is_file()]

    def open(self, video: VideoLike) -> Video:
        return open_video(video, channel=self.channel, slice=self.slice)

    def choose_points(self, clip: Video) -> Points:
        if (start := self.span[0]) and start >= clip.count_frames():
            raise InputError(f"{clip.name} has {clip.count_frames()} frames, and so no frame {start}")
        if self.points or self.queries:
            points = read_points(self.points, start, clip) if self.points else as_points(self.queries)
            check_inside(points.anchors.xy, clip.width, clip.height)
            return points
        if self.mask and self.mask.exists() and len(clip.files) > 1 and any(map(self.mask.samefile, clip.files)):
            raise InputError(f"{self.mask} would be taken for a frame: move it out of the frames' folder")
        keep = read_mask(self.mask) if self.mask else None
        if self.grid is not None:
            return as_points(grid(self.grid, clip.width, clip.height, keep), first_frame=start)
        first = next(clip.frames(start)).rgb
        return as_points(good_points(first, self.auto or MASK_POINTS, keep), first_frame=start)

    def track(self, clip: Video, progress: Progress) -> Tracks:
        points = self.choose_points(clip)

        from counterflow.api import track

        options = {"model": self.model, "backward": self.backward, "fps": self.fps, "device": self.device}
        return track(clip, points, frames=self.span, progress=progress, **options)  # type: ignore[arg-type]

    def track_file(self, video: Path, out: Path, progress: Progress) -> None:
        clip = self.open(video)
        check_outputs([out], [*clip.files, *self.files])
        self.track(clip, progress).save(out, self.format)
