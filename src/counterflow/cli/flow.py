"""`counterflow flow`."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from counterflow.catalog import load_model
from counterflow.console.options import Channel, Device, Slice, check_output
from counterflow.console.show import progress_bar
from counterflow.drawing.wheel import draw_flow
from counterflow.jobs.model_options import Model
from counterflow.media.sources import open_video, read_picture
from counterflow.media.video import Video
from counterflow.media.writer import PICTURE_SUFFIXES, VIDEO_SUFFIXES, write_picture
from counterflow.tracks.flow_files import FLOW_SUFFIXES
from counterflow.utils.errors import InputError


def flow(
    inputs: Annotated[tuple[Path, ...], arg(metavar="A B | VIDEO")],
    /,
    out: Path | None = None,
    render: Path | None = None,
    format: Literal["flo", "png", "npz"] | None = None,
    channel: Channel = None,
    slice: Slice = None,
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
        video = open_video(inputs[0], channel=channel, slice=slice)
        _along_video(video, out, f".{format or 'flo'}", render, model, device)
    elif format:
        raise InputError("--format is for a video: for two pictures, the suffix of --out sets the format")
    else:
        check_output(out, FLOW_SUFFIXES, inputs)
        check_output(render, PICTURE_SUFFIXES, inputs)
        source, target = (read_picture(path, channel=channel, slice=slice) for path in inputs)

        from counterflow import api

        result = api.flow(source, target, model=model, device=device)
        if out:
            result.save(out)
        if render:
            write_picture(render, draw_flow(result.uv))
    print("Wrote", " and ".join(str(path) for path in (out, render) if path))


def _along_video(video: Video, out: Path | None, suffix: str, render: Path | None, model: str, device: str) -> None:
    if out and out.suffix.lower() in FLOW_SUFFIXES:
        raise InputError("for a video, --out is a folder, and --format sets the kind of file in it")
    if out and render and out.resolve() in render.resolve().parents:
        raise InputError("--render must lie outside the --out folder")
    check_output(render, VIDEO_SUFFIXES, video.files)
    from counterflow.jobs.video_flow import write_video_flow

    with progress_bar("Flow") as progress:
        write_video_flow(load_model(model, device), video, out, suffix, render, progress)
