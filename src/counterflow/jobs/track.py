"""What `counterflow track` is asked to do to a video, as plain data that another process can be handed."""

from dataclasses import dataclass
from pathlib import Path

from counterflow.media.sources import open_video, read_mask
from counterflow.media.video import Video
from counterflow.tracks.formats import FormatName
from counterflow.tracks.picking import good_points, grid
from counterflow.tracks.points import Points, as_points, check_inside
from counterflow.tracks.points_file import read_points
from counterflow.tracks.results import Tracks
from counterflow.utils.errors import InputError
from counterflow.utils.files import check_outputs
from counterflow.utils.model_names import split_name
from counterflow.utils.progress import Progress

MASK_POINTS = 100  # chosen under a mask, if nothing else says how


@dataclass(frozen=True, kw_only=True)
class Request:
    typed: list[tuple[float, float, float]]
    points: Path | None
    grid: int | None
    auto: int | None
    mask: Path | None
    start: int
    stop: int | None
    backward: bool
    fps: float | None
    format: FormatName | None
    channel: str | None = None
    slice: str | None = None
    model: str
    device: str

    @property
    def files(self) -> list[Path]:
        weights = Path(split_name(self.model)[0])
        return [
            path for path in (self.points, self.mask, weights, weights / "model.safetensors") if path and path.is_file()
        ]

    def choose_points(self, clip: Video) -> Points:
        if self.start and self.start >= clip.count_frames():
            raise InputError(f"{clip.name} has {clip.count_frames()} frames, and so no frame {self.start}")
        if self.points or self.typed:
            asked = read_points(self.points, self.start, clip) if self.points else as_points(self.typed)
            check_inside(asked.anchors.xy, clip.width, clip.height)
            return asked
        if self.mask and self.mask.exists() and len(clip.files) > 1 and any(map(self.mask.samefile, clip.files)):
            raise InputError(f"{self.mask} would be taken for a frame: move it out of the frames' folder")
        keep = read_mask(self.mask) if self.mask else None
        if self.grid is not None:
            return as_points(grid(self.grid, clip.width, clip.height, keep), first_frame=self.start)
        first = next(clip.frames(self.start)).rgb
        return as_points(good_points(first, self.auto or MASK_POINTS, keep), first_frame=self.start)

    def track(self, clip: Video, progress: Progress) -> Tracks:
        asked = self.choose_points(clip)

        from counterflow.api import track

        options = {"model": self.model, "backward": self.backward, "fps": self.fps, "device": self.device}
        return track(clip, asked, frames=(self.start, self.stop), progress=progress, **options)  # type: ignore[arg-type]

    def track_file(self, video: Path, out: Path, progress: Progress) -> None:
        clip = open_video(video, channel=self.channel, slice=self.slice)
        check_outputs([out], [*clip.files, *self.files])
        self.track(clip, progress).save(out, self.format)
