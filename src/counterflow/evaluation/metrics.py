"""TAP-Vid's metrics (Doersch et al., 2022), and the two that Opt-CWM adds. Distances are at 256x256."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Protocol = Literal["first", "strided", "gap", "last", "anchors"]

RASTER = 256
THRESHOLDS = (1, 2, 4, 8, 16)
RETURN_FRAMES, RETURN_DISTANCE = 3, 4


@dataclass(frozen=True)
class VideoScore:
    """One video's scores, as fractions. A score with nothing to count is NaN."""

    average_jaccard: float
    average_within: float
    occlusion_accuracy: float
    average_distance: float
    average_distance_with_queries: float
    jaccard: list[float]
    within: list[float]
    occlusion_counts: tuple[int, int, int]  # true positives, false positives, false negatives
    return_counts: tuple[int, int] = (0, 0)  # points found again after an occlusion, and all that came back


def score_video(
    distance: np.ndarray, occluded: np.ndarray, predicted_occluded: np.ndarray, query_distance: np.ndarray
) -> VideoScore:
    """The first three have an entry for each scored (query, frame) pair; the last has one for each query."""
    visible, predicted = ~occluded, ~predicted_occluded
    near = visible & (distance < np.array(THRESHOLDS)[:, None])
    with np.errstate(invalid="ignore", divide="ignore"):
        within = near.sum(1) / visible.sum()
        jaccard = (near & predicted).sum(1) / (visible.sum() + (predicted & ~near).sum(1))
        total = distance[visible].sum()
        return VideoScore(
            average_jaccard=float(jaccard.mean()),
            average_within=float(within.mean()),
            occlusion_accuracy=float((visible == predicted).sum() / np.float64(len(visible))),
            average_distance=float(total / visible.sum()),
            average_distance_with_queries=float((total + query_distance.sum()) / (visible.sum() + len(query_distance))),
            jaccard=jaccard.tolist(),
            within=within.tolist(),
            occlusion_counts=(
                int((occluded & ~predicted).sum()),
                int((visible & ~predicted).sum()),
                int((occluded & predicted).sum()),
            ),
        )


def count_returns(distance: np.ndarray, occluded: np.ndarray, scored: np.ndarray) -> tuple[int, int]:
    """Of the times that a track [Q,T] comes out of hiding, how many end with it found again, and how many there are.

    Each is judged on its third frame back in view, or on its last if it has fewer.
    """
    visible, found, total = scored & ~occluded, 0, 0
    for track, frame in np.argwhere((scored & occluded)[:, :-1] & visible[:, 1:]):
        in_view = np.cumprod(visible[track, frame + 1 :][:RETURN_FRAMES]).sum()
        found, total = found + int(distance[track, frame + in_view] < RETURN_DISTANCE), total + 1
    return found, total


def summarise(scores: list[VideoScore]) -> dict[str, float]:
    """Means over the videos that have a score, in percent or pixels. OF1 and refound pool all videos' counts."""

    def mean(name: str) -> float:
        values = [value for score in scores if not np.isnan(value := getattr(score, name))]
        return float(np.mean(values)) if values else np.nan

    hits, false_alarms, misses = np.sum([score.occlusion_counts for score in scores], 0).tolist()
    judged = 2 * hits + false_alarms + misses
    found, returns = np.sum([score.return_counts for score in scores], 0).tolist()
    return {
        "AJ": 100 * mean("average_jaccard"),
        "delta_avg": 100 * mean("average_within"),
        "OA": 100 * mean("occlusion_accuracy"),
        "AD": mean("average_distance"),
        "AD_with_queries": mean("average_distance_with_queries"),
        "OF1": 200 * hits / judged if judged else np.nan,
        "refound": 100 * found / returns if returns else np.nan,
    }
