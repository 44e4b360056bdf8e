"""Which questions each protocol asks of a labelled clip, and which answers it scores."""

from dataclasses import dataclass, replace

import numpy as np

from counterflow.evaluation.config import Protocol
from counterflow.evaluation.datasets import LabelledClip
from counterflow.evaluation.metrics import RASTER, VideoScore, count_returns, score_video
from counterflow.media.video import StillSequence
from counterflow.tracking.clip import track_clip
from counterflow.tracking.model import MotionModel
from counterflow.tracking.pairs import match_pair
from counterflow.tracks.points import as_points

STRIDE = 5


@dataclass(frozen=True)
class Questions:
    track: np.ndarray  # [Q] the labelled track that each query lies on
    frame: np.ndarray  # [Q]
    scored: np.ndarray  # bool [Q,T]


def ask(occluded: np.ndarray, labelled: np.ndarray, protocol: Protocol, gap: int = 5, every: int = 1) -> Questions:
    """The queries for tracks with `occluded` [N,T], of which only the `labelled` [T] frames count.

    The gap protocol asks on one frame in `every`.
    """
    usable, times = ~occluded & labelled, np.arange(len(labelled))
    if protocol == "first":
        track = np.flatnonzero(usable.any(1))
        frame = usable[track].argmax(1)
        scored = times > frame[:, None]
    elif protocol == "strided":
        frame, track = np.nonzero(usable.T & (times % STRIDE == 0)[:, None])
        scored = times != frame[:, None]
    else:
        track, frame = np.nonzero(usable[:, :-gap] & labelled[gap:] & (times[:-gap] % every == 0))
        scored = times == frame[:, None] + gap
    return Questions(track, frame, scored & labelled)


def answer(
    model: MotionModel, clip: LabelledClip, questions: Questions, protocol: Protocol, gap: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """Predicted positions [Q,T,2], as fractions of the picture like the labels, and occlusion [Q,T]."""
    size = np.array(clip.frames[0].shape[1::-1])
    start = clip.points[questions.track, questions.frame].clip(0, 1) * size - 0.5
    xy, visible = np.zeros((*questions.scored.shape, 2)), np.zeros_like(questions.scored)
    if protocol == "gap":
        model.expect(len(start))
        xy[np.arange(len(start)), questions.frame] = start
        for frame in np.unique(questions.frame):
            asked = questions.frame == frame
            found = match_pair(model, clip.frames[frame], clip.frames[frame + gap], start[asked].astype(np.float32))
            xy[asked, frame + gap], visible[asked, frame + gap] = found.xy, found.visible
    elif len(start):
        points = as_points(np.column_stack([questions.frame, start]))
        tracks = track_clip(model, StillSequence(clip.frames, clip.name), points, backward=protocol == "strided")
        xy, visible = tracks.xy.swapaxes(0, 1), tracks.visible.T
    return (xy + 0.5) / size, ~visible


def mark(
    points: np.ndarray,
    occluded: np.ndarray,
    questions: Questions,
    xy: np.ndarray,
    predicted_occluded: np.ndarray,
) -> VideoScore:
    """Score answers against labels `points` [N,T,2] and `occluded` [N,T]."""
    distance = np.linalg.norm((xy - points[questions.track]) * RASTER, axis=-1)
    scored, at_query = questions.scored, distance[np.arange(len(distance)), questions.frame]
    score = score_video(distance[scored], occluded[questions.track][scored], predicted_occluded[scored], at_query)
    later = np.arange(scored.shape[1]) > questions.frame[:, None]
    return replace(score, return_counts=count_returns(distance, occluded[questions.track], scored & later))


def score_clip(model: MotionModel, clip: LabelledClip, protocol: Protocol, gap: int = 5, every: int = 1) -> VideoScore:
    questions = ask(clip.occluded, clip.labelled, protocol, gap, every)
    return mark(clip.points, clip.occluded, questions, *answer(model, clip, questions, protocol, gap))
