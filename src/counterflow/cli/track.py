"""`counterflow track`."""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

from tyro.conf import UseAppendAction, arg

from counterflow.catalog import check_model_name
from counterflow.cli.models import Model
from counterflow.cli.render import check_drawings, draw
from counterflow.console.options import (
    Channel,
    Device,
    Format,
    Frames,
    Slice,
    Trail,
    parse_frames,
    parse_point,
    require_at_least,
)
from counterflow.console.show import progress_bar
from counterflow.jobs.batch import all_ranks_total, plan_tasks, run_tasks
from counterflow.jobs.track import Request
from counterflow.media.folders import find_clips
from counterflow.media.images import image_files
from counterflow.media.sources import open_video
from counterflow.tracks.formats import FORMATS, format_for
from counterflow.utils.errors import InputError
from counterflow.utils.files import check_outputs
from counterflow.utils.limits import check_rate
from counterflow.utils.torchrun import ranks


def track(
    video: Annotated[tuple[Path, ...], arg(metavar="VIDEO")],
    /,
    point: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="X,Y[,FRAME]")] = (),
    points: Path | None = None,
    grid: int | None = None,
    auto: int | None = None,
    mask: Path | None = None,
    frames: Frames = ":",
    out: Path | None = None,
    format: Format = None,
    render: Path | None = None,
    plot: Path | None = None,
    trail: Trail = 10,
    backward: bool = True,
    fps: float | None = None,
    channel: Channel = None,
    slice: Slice = None,
    workers: int | None = None,
    model: Model = "fast",
    device: Device = "auto",
) -> None:
    """Follow points through a video, or through every video of a folder.

    Args:
        video: A video, a TIFF stack, a folder of images, or images; or several videos, or a folder of them.
        point: A point to track. Repeat it for more.
        points: A table of x and y, and optionally frame and name; or points from Fiji, napari, DeepLabCut or SLEAP.
        grid: Track N x N evenly spaced points of the first frame.
        auto: Track up to N corners of the first frame.
        mask: A picture the size of the video. Points are chosen only where it is not black.
        out: Write the tracks here, as .csv, .npz, .xml or .txt. For several videos, a folder.
        render: Draw the tracks over the video, as .mp4, .mov, .mkv or .gif.
        plot: Chart the trajectories and speeds, as .png or .jpg.
        backward: Also track each point back from its frame to the start.
        fps: Time the frames at this rate. Images have no clock of their own.
        workers: Videos to track at once. The default is one for each core.
    """
    ways = sum([bool(point), points is not None, grid is not None, auto is not None])
    if ways > 1 or not (ways or mask):
        raise InputError("say which points to track, with exactly one of --point, --points, --grid and --auto")
    if mask and (point or points):
        raise InputError("--mask needs --grid or --auto, and cannot choose among given points")
    if not (out or render or plot):
        raise InputError("say where the result goes, with --out, --render or --plot")
    require_at_least(1, auto=auto, workers=workers)
    check_rate(fps)
    check_model_name(model)
    start, stop = parse_frames(frames)
    typed = [parse_point(text, start) for text in point]
    request = Request(
        typed=[(frame, x, y) for x, y, frame in typed],
        points=points,
        grid=grid,
        auto=auto,
        mask=mask,
        start=start,
        stop=stop,
        backward=backward,
        fps=fps,
        format=format,
        channel=channel,
        slice=slice,
        model=model,
        device=device,
    )
    if not video:
        raise InputError("name a video to track")
    if clips := find_clips(video, into_folder=bool(out and (out.is_dir() or not out.suffix))):
        if render or plot or not out:
            raise InputError("several videos take only --out, a folder. Draw each afterwards, with render")
        _track_many(request, clips, out, workers)
        return
    if out:
        format_for(out, format)
    clip = open_video(video[0] if len(video) == 1 else image_files(video), channel=channel, slice=slice)
    check_drawings(render, plot, trail)
    check_outputs([out, render, plot], [*clip.files, *request.files])
    with progress_bar("Tracking") as progress:
        tracks = request.track(clip, progress)
    if out:
        tracks.save(out, format)
    draw(clip, tracks, render, plot, trail, (start, stop))
    written = " and ".join(str(path) for path in (out, render, plot) if path)
    print(f"Wrote {written} (points: {len(tracks.points)}, frames: {len(tracks.xy)})")


def _track_many(request: Request, clips: dict[Path, Path], out: Path, workers: int | None) -> None:
    if out.is_file() or (not out.is_dir() and out.suffix.lower() in {one.suffix for one in FORMATS.values()}):
        raise InputError(f"there are {len(clips)} videos, so --out must be a folder, and not {out}")
    if missing := [path for path in (request.points, request.mask) if path and not path.exists()]:
        raise InputError(f"{missing[0]} does not exist")
    tasks, counts = plan_tasks(clips, out, FORMATS[request.format or "csv"].suffix), Counter[str]()
    with progress_bar("Tracking") as progress, closing(run_tasks(tasks, request, out, workers, progress)) as outcomes:
        for task, outcome in outcomes:
            if isinstance(outcome, Exception):
                print(f"counterflow: {task.video} failed: {' '.join(str(outcome).splitlines())}", file=sys.stderr)
            counts["failed" if isinstance(outcome, Exception) else outcome] += 1
    tracked, skipped, failed = all_ranks_total(counts["tracked"], counts["skipped"], counts["failed"])
    if ranks().rank == 0:
        print(f"Wrote to {out} (tracked: {tracked}, already done: {skipped}, failed: {failed})")
        if failed:
            raise InputError(f"{failed} of {len(clips)} videos failed")
