"""`counterflow view`."""

from contextlib import closing
from pathlib import Path

from counterflow.catalog import check_model_name
from counterflow.console.options import Device, OneVideo
from counterflow.jobs.model_options import Model
from counterflow.tracks.points_file import read_points
from counterflow.utils.errors import InputError
from counterflow.utils.extras import require_extra


def view(
    video: OneVideo,
    points: Path | None = None,
    work: Path | None = None,
    port: int = 0,
    browser: bool = True,
    model: Model = "fast",
    device: Device = "auto",
) -> None:
    """Click, track, correct and export, in a browser.

    Args:
        points: Add the points of this file, but for those whose names are there already.
        work: The file that your work is saved in as you go. The default is VIDEO.counterflow.
        port: The port to listen on, at 127.0.0.1. The default is any that is free.
        browser: Open the page in the default browser.
    """
    require_extra("viewer", "view")
    if not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}")
    check_model_name(model)
    clip = video.open()
    given = read_points(points, video=clip) if points else None

    from counterflow.viewer.server import serve
    from counterflow.viewer.workbench import Workbench, default_work_file

    with closing(Workbench(clip, work or default_work_file(video.path), model, device, video.selection)) as bench:
        if given:
            bench.add_points(given)
        serve(bench, port, browser)
