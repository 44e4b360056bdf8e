"""`counterflow evaluate`."""

import math
from itertools import groupby
from pathlib import Path

from counterflow.cli.options import Baselines, Device, require_at_least, with_baselines
from counterflow.cli.show import print_table, progress_bar, write_json
from counterflow.errors import InputError
from counterflow.evaluation.config import Protocol
from counterflow.files import check_outputs, suffix_among

HEADINGS = {"delta_avg": "δavg", "AD_with_queries": "AD+queries"}


def evaluate(
    data: Path,
    /,
    model: tuple[str, ...] = ("fast",),
    protocol: tuple[Protocol, ...] = ("first", "gap"),
    gap: int = 5,
    resize: int | None = None,
    videos: Path | None = None,
    baselines: Baselines = True,
    json: Path | None = None,
    device: Device = "auto",
) -> None:
    """Score tracking or flow against ground truth, beside baselines.

    Args:
        data: A TAP-Vid pickle or a folder of them; a folder of videos with npz labels; or folders that
            each hold two pictures and their flow*.flo or flow*.png.
        model: Names of models, or paths to weights.
        protocol: The tracking protocols to run.
        gap: Frames between query and target, in the gap protocol.
        resize: Show models the video at this size, squared. TAP-Vid's standard category is 256.
        videos: Where the videos are, if not beside their npz labels.
        json: Write the scores here too, with those of each video.
    """
    require_at_least(1, gap=gap)
    require_at_least(8, resize=resize)
    names = with_baselines(model, baselines)
    if json:
        suffix_among(json, [".json"])
        check_outputs([json])

    from counterflow.catalog import load_model
    from counterflow.evaluation import datasets
    from counterflow.studies.accuracy import score_flow, score_tracking

    models = {name: load_model(name, device) for name in names}
    with progress_bar("Scoring") as progress:
        if datasets.label_files(data):
            clips = datasets.read_clips(data, videos, progress)
            results = score_tracking(models, (c.resized(resize) if resize else c for c in clips), protocol, gap)
        else:
            results = score_flow(models, datasets.read_pairs(data, progress))
    if not results:
        raise InputError(f"found nothing to score in {data}: it needs .pkl or .npz labels, or flow*.flo or flow*.png")
    if all(math.isnan(score) for row in results for name, score in row["scores"].items() if name != "AD_with_queries"):
        raise InputError(f"{data} has no visible point with a labelled frame to score it on")
    for title, group in groupby(results, lambda row: row["protocol"]):
        rows = list(group)
        header = ["model", *(HEADINGS.get(name, name) for name in rows[0]["scores"])]
        digits = 3 if title == "flow" else 1
        cells = [[row["model"], *(f"{score:.{digits}f}" for score in row["scores"].values())] for row in rows]
        print_table(f"{title} (n = {len(rows[0]['items'])})", header, cells)
    if json:
        write_json(json, {"data": str(data), "resize": resize, "results": results})
