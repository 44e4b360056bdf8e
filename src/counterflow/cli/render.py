"""`counterflow render` and `counterflow convert`, which work from saved tracks and need no torch."""

from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from counterflow.console.options import Channel, Figure, Format, Frames, Slice, Trail, VideoPath, parse_frames, writes
from counterflow.console.show import progress_bar
from counterflow.drawing import charts, trails
from counterflow.media.sources import open_video
from counterflow.media.video import Video
from counterflow.media.writer import VIDEO_SUFFIXES
from counterflow.tracks.formats import format_for
from counterflow.tracks.results import Tracks
from counterflow.utils.errors import InputError
from counterflow.utils.files import check_outputs
from counterflow.utils.limits import Span

Movie = Annotated[Path | None, writes(*VIDEO_SUFFIXES)]
Saved = Annotated[Path, arg(metavar="TRACKS", help="Tracks that track or view saved, as .csv or .npz.")]


def render(
    video: VideoPath,
    tracks: Saved,
    /,
    out: Movie = None,
    plot: Figure = None,
    trail: Trail = 10,
    frames: Frames = ":",
    channel: Channel = None,
    slice: Slice = None,
) -> None:
    """Draw saved tracks, without tracking again.

    Args:
        out: Draw them over the video, as .mp4, .mov, .mkv or .gif.
        plot: Chart the trajectories and speeds, as .png or .jpg.
    """
    if not (out or plot):
        raise InputError("say what to draw, with --out or --plot")
    clip = open_video(video, channel=channel, slice=slice)
    check_outputs([out, plot], [*clip.files, tracks])
    draw(clip, Tracks.load(tracks), out, plot, trail, parse_frames(frames))
    print(f"Wrote {' and '.join(str(path) for path in (out, plot) if path)}")


def convert(
    tracks: Saved,
    /,
    out: Path,
    format: Format = None,
    video: Path | None = None,
    channel: Channel = None,
    slice: Slice = None,
) -> None:
    """Write saved tracks in another format.

    Args:
        out: Write them here, as .csv, .npz, .xml or .txt.
        video: Their video, for a file that does not record its size, pixel shape or clock.
    """
    format_for(out, format)
    check_outputs([out], [tracks, video])
    loaded = Tracks.load(tracks)
    if video:
        clip = open_video(video, channel=channel, slice=slice)
        if loaded.size not in (None, (clip.width, clip.height)):
            raise InputError(f"{tracks} is not of {video}, which is {clip.width}x{clip.height}")
        loaded.set_video(clip)
    loaded.save(out, format)
    print(f"Wrote {out}")


def draw(clip: Video, tracks: Tracks, movie: Path | None, plot: Path | None, trail: int, frames: Span) -> None:
    if plot:
        charts.plot(tracks, plot)
    if movie:
        with progress_bar("Drawing") as progress:
            trails.render(clip, tracks, movie, trail=trail, frames=frames, progress=progress)
