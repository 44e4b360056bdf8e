"""`counterflow track`."""

from pathlib import Path
from typing import Annotated

from tyro.conf import UseAppendAction, arg

from counterflow.cli.options import Device, Model, require_at_least
from counterflow.cli.show import progress_bar
from counterflow.errors import InputError
from counterflow.files import check_outputs, suffix_among
from counterflow.media.images import image_files
from counterflow.media.sources import open_video, read_mask
from counterflow.media.writer import VIDEO_SUFFIXES
from counterflow.tracks import points as queries
from counterflow.tracks.points_file import read_points
from counterflow.tracks.track_files import TRACK_SUFFIXES


def track(
    video: Annotated[tuple[Path, ...], arg(metavar="VIDEO")],
    /,
    point: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="X,Y[,FRAME]")] = (),
    points: Path | None = None,
    grid: int | None = None,
    mask: Path | None = None,
    out: Path | None = None,
    render: Path | None = None,
    trail: int = 10,
    backward: bool = True,
    fps: float | None = None,
    model: Model = "fast",
    device: Device = "auto",
) -> None:
    """Follow points through a video.

    Args:
        video: A video, a TIFF stack, a folder of images, or images, which are put in natural order.
        point: A point to track. Repeat it for more.
        points: A CSV file with columns x and y, and optionally frame and name.
        grid: Track N x N evenly spaced points of frame 0.
        mask: A picture the size of the video. Grid points on its black parts are left out.
        out: Write the tracks here, as .csv or .npz.
        render: Draw the tracks over the video, as .mp4, .mov, .mkv or .gif.
        trail: Length of the drawn trails, in frames.
        backward: Also track each point back from its frame to the start.
        fps: Time the frames at this rate. Images have no clock of their own.
    """
    if sum([bool(point), points is not None, grid is not None]) != 1:
        raise InputError("say which points to track, with exactly one of --point, --points and --grid")
    if mask and grid is None:
        raise InputError("--mask needs --grid")
    if not out and not render:
        raise InputError("say where the result goes, with --out or --render")
    require_at_least(0, trail=trail)
    for path, suffixes in ((out, TRACK_SUFFIXES), (render, VIDEO_SUFFIXES)):
        if path:
            suffix_among(path, suffixes)
    typed = [_parse_point(text) for text in point]
    if not video or (len(video) > 1 and len(image_files(video)) < len(video)):
        raise InputError(f"track takes one video, or the images of one, not {len(video)} files")
    clip = open_video(video[0] if len(video) == 1 else image_files(video))
    if mask and mask.exists() and len(clip.files) > 1 and any(mask.samefile(file) for file in clip.files):
        raise InputError(f"{mask} would be taken for a frame: move it out of the frames' folder")
    check_outputs([out, render], [*clip.files, points, mask])
    if grid is not None:
        keep = read_mask(mask) if mask else None
        asked = queries.as_points(queries.grid(grid, clip.width, clip.height, keep))
    else:
        asked = read_points(points) if points else queries.as_points(typed)
    queries.check_inside(asked.xy, clip.width, clip.height)

    from counterflow import api

    with progress_bar("Tracking") as progress:
        tracks = api.track(clip, asked, model=model, backward=backward, fps=fps, device=device, progress=progress)
    if out:
        tracks.save(out)
    if render:
        with progress_bar("Drawing") as progress:
            api.render(clip, tracks, render, trail=trail, progress=progress)
    written = " and ".join(str(path) for path in (out, render) if path)
    print(f"Wrote {written} (points: {len(asked)}, frames: {len(tracks.xy)})")


def _parse_point(text: str) -> tuple[float, float, float]:
    try:
        numbers = [float(part) for part in text.split(",")]
        x, y, frame = [*numbers, 0] if len(numbers) == 2 else numbers
    except ValueError as error:
        raise InputError(f"--point takes X,Y or X,Y,FRAME, not {text!r}") from error
    return frame, x, y
