"""One step of tracking: find each point, check it against its query, and update what is remembered of it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, TrackState, only_frame
from counterflow.methods.fast.redetection import VISIBLE_LOGIT, distance_cost, redetect
from counterflow.methods.fast.rotation import QueryPixels, crop_queries, rotated_view
from counterflow.methods.fast.verification import ANGLES, accumulate_drift, polar_patches, rotated_similarity
from counterflow.tracking.model import Memory

LOST_AFTER = 8  # frames hidden, after which a point is searched for only now and then
SURE_LOGIT = 1.0  # a local search stands if it is this sure,
SURE_ERROR = 0.2  # expects no more error than this, as it would on a plain surface,
LOCAL_REACH = 6.0  # and ends within this many working pixels of its guess
LOCAL_MARGIN = 1.0  # or else, if it beats the wide search by this many logits
MIN_JOLT = 8.0  # working pixels: the local search reaches over a smaller change in the camera's velocity
TURN_SIMILARITY = 0.7  # the query's view turns to an angle that matches this well,
TURN_GAIN = 0.1  # and this much better than the angle that it has,
TURN_LOGIT = -3.0  # unless the point is surely hidden
# Training clips are short, and their objects keep their appearance better than real ones do. Hence:
DRIFT_SCALE = 0.3  # trust the recent view more than the network would
OUTSIDE_PENALTY = 3.0  # ask this many more logits of a point that left the picture,
LOST_PENALTY = 1.0  # and of one that has long been hidden: each has endless chances to settle on a distractor


class History(NamedTuple):
    """What is kept of N points, beside the network's own state."""

    phase: Tensor  # 0 on the frames where re-detection may run
    frames_hidden: Tensor
    last_seen: Tensor
    camera_velocity: Tensor  # the part of the velocity that is the camera's
    query_rings: Tensor
    turn: Tensor  # of the query's view, in steps of a whole turn / ANGLES
    distance_cost: Tensor
    drift_variance: Tensor
    visibility: Tensor
    log_error: Tensor


def start_points(network: FastNetwork, pyramid: Pyramid, xy: Tensor) -> Memory:
    track = network.start(pyramid, only_frame(xy), xy)
    history = History(*xy.new_zeros(len(History._fields), len(xy)))._replace(
        last_seen=xy,
        camera_velocity=torch.zeros_like(xy),
        query_rings=polar_patches(pyramid.images[0], xy),
        turn=only_frame(xy),
        distance_cost=distance_cost(network, track, pyramid),
    )
    return track._asdict() | history._asdict() | crop_queries(pyramid, xy)._asdict()


def follow_points(network: FastNetwork, memory: Memory, pyramid: Pyramid, shift: Tensor | None, points: Tensor) -> None:
    """Carry the rows `points` of `memory` on to the frame `pyramid`, which the camera moved by any `shift`."""
    track = TrackState(*(memory[name].index_select(0, points) for name in TrackState._fields))
    history = History(*(memory[name].index_select(0, points) for name in History._fields))
    shift = history.camera_velocity if shift is None else shift
    jolt, steady = shift - history.camera_velocity, track.xy + track.velocity
    guess = steady + jolt * (jolt.norm(dim=-1, keepdim=True) > MIN_JOLT)
    estimate = _search(network, track, pyramid, guess, steady)
    estimate = redetect(network, track, pyramid, guess, estimate, history.distance_cost, history.phase == 0)
    estimate = _penalised(estimate, guess, history.frames_hidden, pyramid)
    by_angle = rotated_similarity(history.query_rings, polar_patches(pyramid.images[0], estimate.xy))
    similarity, turn = by_angle.max(1)

    for name, value in _advance(network, track, history, estimate, pyramid, shift, similarity).items():
        if not name.startswith("query"):
            memory[name].index_copy_(0, points, value)
    gain = similarity - by_angle.gather(1, history.turn[:, None])[:, 0]
    if (turned := (similarity > TURN_SIMILARITY) & (gain > TURN_GAIN) & (estimate.visibility > TURN_LOGIT)).any():
        _turn_queries(network, memory, points[turned], turn[turned])


def _search(network: FastNetwork, track: TrackState, pyramid: Pyramid, guess: Tensor, steady: Tensor) -> Estimate:
    """The finest level first, since coarse ones alias on fine patterns and lose small objects.

    The wide search starts from `steady`, which ignores any jolt, in case the jolt was some other thing's.
    """
    near = network.locate(track, pyramid, only_frame(guess), guess, local=True).estimate
    doubtful = (near.visibility < SURE_LOGIT) | (near.log_error > math.log(SURE_ERROR))
    unsure = (doubtful | ((near.xy - guess).norm(dim=-1) > LOCAL_REACH)).nonzero()[:, 0]
    if not len(unsure):
        return near
    wide = network.locate(track.select(unsure), pyramid, only_frame(unsure), steady[unsure]).estimate
    better = (wide.visibility + LOCAL_MARGIN > near.visibility[unsure]).nonzero()[:, 0]
    return near.replaced(unsure[better], wide.select(better))


def _advance(
    network: FastNetwork,
    track: TrackState,
    history: History,
    estimate: Estimate,
    pyramid: Pyramid,
    shift: Tensor,
    similarity: Tensor,
) -> Memory:
    trusting = estimate._replace(log_error=estimate.log_error + math.log(DRIFT_SCALE))
    track = network.advance(track, trusting, pyramid, only_frame(similarity))
    shows, chance = (estimate.visibility > VISIBLE_LOGIT)[:, None], estimate.visibility.sigmoid()[:, None]
    # A point that is found again came from where it was last seen, and did not leap from its guess.
    velocity = (estimate.xy - history.last_seen) * chance / (history.frames_hidden[:, None] + 1)
    step_variance = (2 * estimate.log_error).exp()
    drift_variance = accumulate_drift(history.drift_variance, step_variance, similarity)
    return track._asdict() | {
        "velocity": velocity.where(shows, track.velocity),
        "last_seen": estimate.xy.where(shows, history.last_seen),
        "camera_velocity": shift * chance,
        "drift_variance": drift_variance,
        "visibility": estimate.visibility,
        "log_error": (step_variance + drift_variance).log() / 2,
    }


def _penalised(estimate: Estimate, guess: Tensor, frames_hidden: Tensor, pyramid: Pyramid) -> Estimate:
    outside = ~pyramid.contains(guess)
    penalty = torch.where(outside, OUTSIDE_PENALTY, LOST_PENALTY * (frames_hidden >= LOST_AFTER))
    visibility = estimate.visibility - penalty
    stays_out = outside & (visibility <= VISIBLE_LOGIT) & pyramid.contains(estimate.xy)
    return estimate._replace(visibility=visibility, xy=torch.where(stays_out[:, None], guess, estimate.xy))


def _turn_queries(network: FastNetwork, memory: Memory, points: Tensor, turn: Tensor) -> None:
    pixels = QueryPixels(*(memory[name][points] for name in QueryPixels._fields))
    view = rotated_view(network, pixels, turn * math.tau / ANGLES)
    for name, value in zip(("query_cells", "query_support", "query_patches", "turn"), (*view, turn), strict=True):
        memory[name].index_copy_(0, points, value)
