"""See where a video moves, with a network that learned from photographs."""

from pathlib import Path
from typing import Literal

from counterflow.console.options import Command, Count, Data, Json, MaybeCount, OneVideo, Weights, check_output
from counterflow.console.show import progress_bar, show_columns
from counterflow.media.images import middle_square
from counterflow.media.sources import read_picture
from counterflow.media.video import Frame
from counterflow.media.writer import PICTURE_SUFFIXES, VIDEO_SUFFIXES, write_picture, write_video
from counterflow.methods.mosi.spec import METHOD
from counterflow.utils.progress import reporting

SHIPPED = Weights("mosi")
PREVIEW_FPS = 6


def preview(photo: Path, /, out: Path = Path("mosi.png"), masked: bool = True, weights: Weights = SHIPPED) -> None:
    """Show the clips that MoSI makes of a photograph, and what the model calls each.

    Args:
        photo: The photograph.
        out: Film strips, as .png or .jpg; or an animation, as .gif or .mp4.
        masked: Freeze everything outside a small square.
    """
    moving = check_output(out, (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES), [photo]) in VIDEO_SUFFIXES
    square = middle_square(read_picture(photo))

    from counterflow.methods.mosi import pictures

    sheets = pictures.preview(METHOD.load(*weights), square, masked, moving)
    if moving:
        write_video(out, (Frame(sheet, at / PREVIEW_FPS) for at, sheet in enumerate(sheets)), PREVIEW_FPS)
    else:
        write_picture(out, sheets[0])
    print(f"Wrote {out}")


def saliency(
    video: OneVideo,
    out: Path = Path("saliency.mp4"),
    stage: Literal[1, 2, 3, 4] = 3,
    stride: MaybeCount = None,
    weights: Weights = SHIPPED,
) -> None:
    """Light up what moves in a video, by Grad-CAM.

    Args:
        out: Write the video here.
        stage: The network's stage to read. Early ones are finer, and know less.
        stride: The network sees one frame in this many. Raise it for slow motion. The default is 0.1 seconds' worth.
    """
    clip = video.open()
    check_output(out, VIDEO_SUFFIXES, clip.files)

    from counterflow.methods.mosi.pictures import saliency_frames

    frames = saliency_frames(METHOD.load(*weights), clip, stage, stride)
    with progress_bar("Watching") as progress:
        write_video(out, reporting(frames, clip.expected_frames, progress), clip.fps)
    print(f"Wrote {out}")


def score(data: Data, /, count: Count = 100, json: Json = None, weights: Weights = SHIPPED) -> None:
    """Score a model beside its untrained self, on data that it has not seen.

    Args:
        count: Photographs, or frames of the videos, to make clips from.
    """

    from counterflow.methods.mosi.scores import score_all

    show_columns(weights.model, score_all(METHOD.load(*weights), data, count), json)


COMMANDS: list[Command] = [preview, saliency, score]
