"""The queries that each protocol makes on a labelled clip, and which predictions it scores."""

from dataclasses import dataclass, replace

import numpy as np

from counterflow.evaluation.datasets import LabelledClip
from counterflow.evaluation.metrics import RASTER, Protocol, VideoScore, count_returns, score_video
from counterflow.media.video import StillSequence
from counterflow.tracking.clip import track_clip
from counterflow.tracking.model import MotionModel
from counterflow.tracking.pairs import match_pair
from counterflow.tracks.points import as_points

STRIDE = 5


@dataclass(frozen=True)
class Queries:
    track: np.ndarray  # [Q] the labelled track that each query lies on
    frame: np.ndarray  # [Q]
    scored: np.ndarray  # bool [Q,T]


def make_queries(
    occluded: np.ndarray, labelled: np.ndarray, protocol: Protocol, gap: int = 5, every: int = 1
) -> Queries:
    """The queries for tracks with `occluded` [N,T], of which only the `labelled` [T] frames count.

    The gap protocol queries one frame in `every`.
    """
    usable, times = ~occluded & labelled, np.arange(len(labelled))
    if protocol in ("first", "last"):
        track = np.flatnonzero(usable.any(1))
        frame = usable[track].argmax(1)
        scored = (times > frame[:, None]) & (protocol == "first" or times == times[labelled].max(initial=0))
    elif protocol == "strided":
        frame, track = np.nonzero(usable.T & (times % STRIDE == 0)[:, None])
        scored = times != frame[:, None]
    else:
        track, frame = np.nonzero(usable[:, :-gap] & labelled[gap:] & (times[:-gap] % every == 0))
        scored = times == frame[:, None] + gap
    return Queries(track, frame, scored & labelled)


def predict(
    model: MotionModel, clip: LabelledClip, queries: Queries, protocol: Protocol, gap: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """Predicted positions [Q,T,2], as fractions of the picture like the labels, and occlusion [Q,T]."""
    size = np.array(clip.frames[0].shape[1::-1])
    start = clip.points[queries.track, queries.frame].clip(0, 1) * size - 0.5
    xy, visible = np.zeros((*queries.scored.shape, 2)), np.zeros_like(queries.scored)
    if protocol == "gap":
        model.expect(len(start))
        xy[np.arange(len(start)), queries.frame] = start
        for frame in np.unique(queries.frame):
            chosen = queries.frame == frame
            found = match_pair(model, clip.frames[frame], clip.frames[frame + gap], start[chosen].astype(np.float32))
            xy[chosen, frame + gap], visible[chosen, frame + gap] = found.xy, found.visible
    elif len(start):
        points = as_points(np.column_stack([queries.frame, start]))
        tracks = track_clip(model, StillSequence(clip.frames, clip.name), points, backward=protocol == "strided")
        xy, visible = tracks.xy.swapaxes(0, 1), tracks.visible.T
    return (xy + 0.5) / size, ~visible


def score_predictions(
    points: np.ndarray,
    occluded: np.ndarray,
    queries: Queries,
    xy: np.ndarray,
    predicted_occluded: np.ndarray,
) -> VideoScore:
    """Score predictions against labels `points` [N,T,2] and `occluded` [N,T]."""
    distance = np.linalg.norm((xy - points[queries.track]) * RASTER, axis=-1)
    scored, at_query = queries.scored, distance[np.arange(len(distance)), queries.frame]
    score = score_video(distance[scored], occluded[queries.track][scored], predicted_occluded[scored], at_query)
    later = np.arange(scored.shape[1]) > queries.frame[:, None]
    return replace(score, return_counts=count_returns(distance, occluded[queries.track], scored & later))


def score_clip(model: MotionModel, clip: LabelledClip, protocol: Protocol, gap: int = 5, every: int = 1) -> VideoScore:
    queries = make_queries(clip.occluded, clip.labelled, protocol, gap, every)
    return score_predictions(clip.points, clip.occluded, queries, *predict(model, clip, queries, protocol, gap))
