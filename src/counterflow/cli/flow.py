"""`counterflow flow`."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from counterflow.catalog import load_model
from counterflow.cli.models import Model
from counterflow.console.options import Device
from counterflow.console.show import progress_bar
from counterflow.drawing.wheel import draw_flow
from counterflow.media.sources import open_video, read_picture
from counterflow.media.writer import PICTURE_SUFFIXES, VIDEO_SUFFIXES, write_picture
from counterflow.tracks.flow_files import FLOW_SUFFIXES
from counterflow.utils.errors import InputError
from counterflow.utils.files import check_outputs, suffix_among


def flow(
    inputs: Annotated[tuple[Path, ...], arg(metavar="A B | VIDEO")],
    /,
    out: Path | None = None,
    render: Path | None = None,
    format: Literal["flo", "png", "npz"] | None = None,
    model: Model = "fast",
    device: Device = "auto",
) -> None:
    """Dense flow and occlusion, between two pictures or along a video.

    Args:
        inputs: Two pictures, or one video.
        out: For pictures: .flo, KITTI .png, or .npz, which also holds visibility and expected error.
            For a video: a new folder, which gets a file for each frame but the last.
        render: Draw the flow in colour: .png or .jpg for pictures; .mp4, .mov, .mkv or .gif for a video.
        format: The kind of file in a video's folder; flo if not given.
    """
    if len(inputs) not in (1, 2):
        raise InputError(f"flow takes two pictures or one video, not {len(inputs)} files")
    if not out and not render:
        raise InputError("say where the result goes, with --out or --render")
    if out and render and out.resolve() == render.resolve():
        raise InputError("--out and --render name the same file")
    if len(inputs) == 1:
        _along_video(inputs[0], out, f".{format or 'flo'}", render, model, device)
    elif format:
        raise InputError("--format is for a video: for two pictures, the suffix of --out sets the format")
    else:
        _between_pictures(inputs, out, render, model, device)
    print("Wrote", " and ".join(str(path) for path in (out, render) if path))


def _between_pictures(inputs: tuple[Path, ...], out: Path | None, render: Path | None, model: str, device: str) -> None:
    for path, suffixes in ((out, FLOW_SUFFIXES), (render, PICTURE_SUFFIXES)):
        if path:
            suffix_among(path, suffixes)
    check_outputs([out, render], inputs)
    source, target = map(read_picture, inputs)

    from counterflow import api

    result = api.flow(source, target, model=model, device=device)
    if out:
        result.save(out)
    if render:
        write_picture(render, draw_flow(result.uv))


def _along_video(path: Path, out: Path | None, suffix: str, render: Path | None, model: str, device: str) -> None:
    if render:
        suffix_among(render, VIDEO_SUFFIXES)
    if out and out.suffix.lower() in FLOW_SUFFIXES:
        raise InputError("for a video, --out is a folder, and --format sets the kind of file in it")
    if out and render and out.resolve() in render.resolve().parents:
        raise InputError("--render must lie outside the --out folder")
    video = open_video(path)
    check_outputs([render], video.files)
    from counterflow.jobs.video_flow import write_video_flow

    with progress_bar("Flow") as progress:
        write_video_flow(load_model(model, device), video, out, suffix, render, progress)
