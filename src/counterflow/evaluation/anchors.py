"""The anchors protocol, for laboratory clips: is each position right, and does the tracker know when it is not?"""

from dataclasses import asdict, dataclass

import numpy as np

from counterflow.evaluation.datasets import LabelledClip
from counterflow.media.video import StillSequence
from counterflow.tracking.clip import track_clip
from counterflow.tracking.model import MotionModel
from counterflow.tracks.points import as_points
from counterflow.utils.errors import InputError

MIN_LOST = 10  # positions, for a clip's false trust to count


@dataclass(frozen=True)
class AnchorScore:
    """One clip's percentages. A share of nothing is NaN."""

    within: float
    within_and_visible: float
    false_trust: float
    false_doubt: float
    false_hiding: float


def anchor_frames(labelled: np.ndarray, count: int) -> np.ndarray:
    """`count` of the `labelled` [T] frames, evenly spaced from the first, and at most half of them."""
    frames = np.flatnonzero(labelled)
    count = max(1, min(count, len(frames) // 2))
    return frames[np.arange(count) * len(frames) // count] if len(frames) else frames


def score_positions(distance: np.ndarray, visible: np.ndarray, error: np.ndarray, tolerance: float) -> AnchorScore:
    def percent(flags: np.ndarray, least: int = 1) -> float:
        return 100 * float(flags.mean()) if len(flags) >= least else np.nan

    right, lost, trusted = distance <= tolerance, distance > 2 * tolerance, visible & (error <= tolerance / 2)
    shares = percent(right), percent(right & visible), percent(trusted[lost], MIN_LOST)
    return AnchorScore(*shares, percent(~trusted[right]), percent(~visible[right]))


def score_anchors(model: MotionModel, clip: LabelledClip, count: int) -> AnchorScore:
    """Give the labels of `count` frames, and score every other label of the points that they anchor."""
    if clip.tolerance is None:
        raise InputError(f"the anchors protocol needs a tolerance, in pixels, among the labels of {clip.name}")
    size, known = np.array(clip.frames[0].shape[1::-1]), ~clip.occluded & clip.labelled
    given = known & np.isin(np.arange(len(clip.labelled)), anchor_frames(clip.labelled, count))
    anchored, truth = np.flatnonzero(given.any(1)), clip.points * size - 0.5
    if not len(anchored):
        return score_positions(np.empty(0), np.empty(0, bool), np.empty(0), clip.tolerance)
    point, frame = np.nonzero(given)
    points = as_points(np.column_stack([frame, truth[given].clip(-0.5, size - 0.5)]), point.astype(str).tolist())
    tracks, scored = track_clip(model, StillSequence(clip.frames, clip.name), points), (known & ~given)[anchored].T
    distance = np.linalg.norm(tracks.xy - truth[anchored].swapaxes(0, 1), axis=-1)
    return score_positions(distance[scored], tracks.visible[scored], tracks.error[scored], clip.tolerance)


def summarise_anchors(scores: list[AnchorScore]) -> dict[str, float]:
    """Means over the clips that have a score. Where nothing is lost, nothing is falsely trusted."""
    rows = [asdict(score) for score in scores]
    columns = {name: [row[name] for row in rows if not np.isnan(row[name])] for name in rows[0]}
    means = {name: float(np.mean(column)) if column else np.nan for name, column in columns.items()}
    return means | ({} if columns["false_trust"] or not columns["within"] else {"false_trust": 0.0})
