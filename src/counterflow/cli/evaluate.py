"""`counterflow evaluate` and `counterflow stress`."""

import math
from pathlib import Path
from typing import Annotated

from counterflow.catalog import load_model
from counterflow.console.options import Count, Device, Json, at_least
from counterflow.console.show import print_scores, progress_bar, show_columns, write_json
from counterflow.evaluation.metrics import Protocol
from counterflow.jobs.model_options import Baselines, Models, with_baselines
from counterflow.utils.errors import InputError


def evaluate(
    data: Path,
    /,
    model: Models = ("fast",),
    protocol: tuple[Protocol, ...] = (),
    gap: Count = 5,
    anchors: Annotated[tuple[int, ...], at_least(1)] = (1, 6),
    resize: Annotated[int | None, at_least(8)] = None,
    videos: Path | None = None,
    baselines: Baselines = True,
    json: Json = None,
    device: Device = "auto",
) -> None:
    """Score tracking or flow against ground truth, beside baselines.

    Args:
        data: A TAP-Vid pickle or a folder of them; a folder of videos with npz labels; or folders that
            each hold two pictures and their flow*.flo or flow*.png.
        protocol: The tracking protocols to run. The default is first and gap, or anchors if labels have a tolerance.
        anchors: How many labelled frames are given, in the anchors protocol.
        gap: Frames between query and target, in the gap protocol.
        resize: Show models the video at this size, squared. TAP-Vid's standard category is 256.
        videos: Where the videos are, if not beside their npz labels.
    """
    names = with_baselines(model, baselines)
    from counterflow.evaluation import datasets
    from counterflow.evaluation.scoring import score_flow, score_tracking

    models = {name: load_model(name, device) for name in names}
    with progress_bar("Scoring") as progress:
        if datasets.label_files(data):
            clips = datasets.read_clips(data, videos, progress)
            clips = (clip.resized(resize) if resize else clip for clip in clips)
            results = score_tracking(models, clips, protocol, [gap], anchors=anchors)
        else:
            results = score_flow(models, datasets.read_pairs(data, progress))
    if not results:
        raise InputError(f"found nothing to score in {data}: it needs .pkl or .npz labels, or flow*.flo or flow*.png")
    if all(math.isnan(score) for row in results for name, score in row["scores"].items() if name != "AD_with_queries"):
        raise InputError(f"{data} has no visible point with a labelled frame to score it on")
    print_scores(results)
    if json:
        write_json(json, {"data": str(data), "resize": resize, "results": results})


def stress(
    photos: Path | None = None,
    clips: Count = 4,
    model: Models = ("fast",),
    baselines: Baselines = True,
    json: Json = None,
    device: Device = "auto",
) -> None:
    """Score each hard case apart, on generated clips: turns, zooms, plain surfaces and more.

    Args:
        photos: Make the clips from this folder of photographs, and not from painted textures.
        clips: Clips of each case.
    """
    names = with_baselines(model, baselines)
    from counterflow.evaluation.hard_cases import score_hard_cases

    with progress_bar("Scoring") as progress:
        columns = score_hard_cases({name: load_model(name, device) for name in names}, photos, clips, progress)
    show_columns("First AJ", columns, json, digits=1)
