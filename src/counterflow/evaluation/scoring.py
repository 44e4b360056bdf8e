"""Scoring several models on the same data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from counterflow.drawing.charts import Chart
from counterflow.evaluation.anchors import score_anchors, summarise_anchors
from counterflow.evaluation.datasets import LabelledClip, LabelledPair
from counterflow.evaluation.metrics import THRESHOLDS, Protocol, summarise
from counterflow.evaluation.protocols import score_clip
from counterflow.tracking.model import MotionModel
from counterflow.tracking.pairs import flow_pair

# A list of rows, each with a `protocol`, a `model`, its `scores` and the scores of each of its `items`.
Results = list[dict[str, Any]]


def score_tracking(
    models: Mapping[str, MotionModel],
    clips: Iterable[LabelledClip],
    protocols: Sequence[Protocol],
    gaps: Sequence[int],
    every: int = 1,
    anchors: Sequence[int] = (),
) -> Results:
    """With no `protocols`, a clip that has a tolerance is scored by anchors, and any other by first and gap."""
    scores: dict[tuple[str, str], list[tuple[str, Any]]] = defaultdict(list)
    for clip in clips:
        defaults: list[Protocol] = ["anchors"] if clip.tolerance else ["first", "gap"]
        for protocol in dict.fromkeys(protocols or defaults):
            for count in dict.fromkeys({"gap": gaps, "anchors": anchors}.get(protocol, [0])):
                for name, model in models.items():
                    scores[f"{protocol} {count}" if count else protocol, name].append(
                        (clip.name, score_anchors(model, clip, count))
                        if protocol == "anchors"
                        else (clip.name, score_clip(model, clip, protocol, count, every))
                    )
    return [
        {
            "protocol": title,
            "model": name,
            "scores": (summarise_anchors if title.startswith("anchors") else summarise)([one for _, one in videos]),
            "items": [{"name": clip, **asdict(score)} for clip, score in videos],
        }
        for (title, name), videos in scores.items()
    ]


def threshold_chart(results: Results) -> Chart:
    lines = {row["model"]: list(100 * np.nanmean([item["within"] for item in row["items"]], 0)) for row in results}
    return Chart("threshold, px at 256x256", "visible points within it, %", THRESHOLDS, lines, log_x=True)


def score_flow(models: Mapping[str, MotionModel], pairs: Iterable[LabelledPair]) -> Results:
    """End-point error: the mean over pairs of each pair's mean over pixels with known flow."""
    items: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for pair in pairs:
        for name, model in models.items():
            error = np.linalg.norm(flow_pair(model, pair.source, pair.target).uv - pair.uv, axis=-1)
            items[name].append({"name": pair.name, "EPE": float(error[np.isfinite(pair.uv).all(-1)].mean())})
    means = {name: {"EPE": float(np.mean([item["EPE"] for item in rows]))} for name, rows in items.items()}
    return [{"protocol": "flow", "model": name, "scores": means[name], "items": items[name]} for name in items]
