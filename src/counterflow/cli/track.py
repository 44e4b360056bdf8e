"""`counterflow track`."""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from counterflow.cli.render import Movie, draw
from counterflow.console.options import Figure, MaybeCount, Trail
from counterflow.console.show import progress_bar
from counterflow.jobs.batch import all_ranks_total, name_videos, plan_tasks, run_tasks
from counterflow.jobs.track import Request
from counterflow.media.images import image_files
from counterflow.tracks.formats import FORMATS, format_for
from counterflow.utils.errors import InputError
from counterflow.utils.files import check_outputs
from counterflow.utils.torchrun import ranks


def track(
    video: Annotated[tuple[Path, ...], arg(metavar="VIDEO")],
    /,
    request: Request,
    out: Path | None = None,
    render: Movie = None,
    plot: Figure = None,
    trail: Trail = 10,
    workers: MaybeCount = None,
) -> None:
    """Follow points through a video, or through every video of a folder.

    Args:
        video: A video, a TIFF stack, a folder of images, or images; or several videos, or a folder of them.
        out: Write the tracks here, as .csv, .npz, .xml or .txt. For several videos, a folder.
        render: Draw the tracks over the video, as .mp4, .mov, .mkv or .gif.
        plot: Chart the trajectories and speeds, as .png or .jpg.
        workers: Videos to track at once. The default is one for each core.
    """
    request.check()
    if not (out or render or plot):
        raise InputError("say where the result goes, with --out, --render or --plot")
    if not video:
        raise InputError("name a video to track")
    if clips := name_videos(video, into_folder=bool(out and (out.is_dir() or not out.suffix))):
        if render or plot or not out:
            raise InputError("several videos take only --out, a folder. Draw each afterwards, with render")
        _track_many(request, clips, out, workers)
        return
    if out:
        format_for(out, request.format)
    clip = request.open(video[0] if len(video) == 1 else image_files(video))
    check_outputs([out, render, plot], [*clip.files, *request.files])
    with progress_bar("Tracking") as progress:
        tracks = request.track(clip, progress)
    if out:
        tracks.save(out, request.format)
    draw(clip, tracks, render, plot, trail, request.span)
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
