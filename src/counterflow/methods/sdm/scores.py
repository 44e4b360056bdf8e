"""The linear probe suite: what can be read from each token, and whether the two stages share the work as meant."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.training_data import DataSplit, read_test_split
from counterflow.evaluation.linear_probe import fit_regression, standardised_error
from counterflow.methods.sdm.clips import MAX_SPEED, NO_FLAG, STATIC_SCENE, real_clips, rigid_scenes
from counterflow.methods.sdm.config import PATCH
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.synth.dice import Dice
from counterflow.synth.rigid import Velocities

BATCH_SIZE = 32


class EvalSet(NamedTuple):
    """Clips in which the camera and an object both move."""

    prepared: Tensor  # [B,T,P,C]
    class_tokens: Tensor  # [B,T,C]
    velocities: Velocities
    on_object: Tensor  # bool [B,P], in the last two frames


def make_eval_set(network: SdmNetwork, split: DataSplit, count: int) -> EvalSet:
    rng, tokens, on_object = Dice(0, network.device), [], []
    velocities = Velocities.random(rng, count, MAX_SPEED)
    for camera, object_ in zip(velocities.camera.split(BATCH_SIZE), velocities.object.split(BATCH_SIZE), strict=True):
        scenes = rigid_scenes(
            rng, split, network.config, torch.full_like(object_[:, 0], NO_FLAG), Velocities(camera, object_)
        )
        tokens.append(network.frozen_tokens(scenes.render_clean()))
        on_object.append(F.avg_pool2d(scenes.masks()[:, -2:].any(1).float(), PATCH).flatten(1) > 0.5)
    joined = torch.cat(tokens)
    return EvalSet(joined[:, :, 1:], joined[:, :, 0], velocities, torch.cat(on_object))


@torch.no_grad()
def read_tokens(network: SdmNetwork, prepared: Tensor) -> dict[str, Tensor]:
    primary, residual = torch.cat([network.pooled(part) for part in prepared.split(BATCH_SIZE)]).chunk(2, -1)
    return {"primary": primary, "residual": residual}


def baseline_tokens(eval_set: EvalSet) -> dict[str, Tensor]:
    means = eval_set.prepared[:, -2:].mean(2, dtype=torch.float32)
    return {"cls": eval_set.class_tokens[:, -2:].flatten(1), "average_pool": means[:, 1] - means[:, 0]}


def linear_probe_errors(tokens: dict[str, Tensor], velocities: Velocities) -> dict[str, float]:
    """The standardised error of linear probes for the camera's shift, and for the object's against the background."""
    motions = {"camera": velocities.camera[:, :2], "object": velocities.object}
    return {
        f"{motion}_from_{name}": standardised_error(features, truth)
        for motion, truth in motions.items()
        for name, features in tokens.items()
    }


@torch.no_grad()
def stage_errors(network: SdmNetwork, prepared: Tensor) -> Tensor:
    """Each patch's error [B,4,P] in the last frame: of copying, of each stage, and with another clip's tokens."""
    errors = []
    for part in prepared.split(BATCH_SIZE):
        features = network.standardise(part)
        steps = network(features)
        swapped = network.advance(features[:, -2], steps.primary[:, -1].roll(1, 0), steps.residual[:, -1].roll(1, 0))
        stages = (network.restore(maps[:, -1]) for maps in (steps.compensated, steps.final))
        guesses = torch.stack([features[:, -2], *stages, swapped], 1)
        errors.append((guesses - features[:, -1:]).square().mean(-1))
    return torch.cat(errors)


def score_prediction(network: SdmNetwork, prepared: Tensor) -> dict[str, float]:
    copying, _, final, swapped = stage_errors(network, prepared).mean((0, 2)).tolist()
    return {"error_over_copying": final / copying, "error_with_other_tokens_over_own": swapped / final}


@torch.no_grad()
def score_roles(network: SdmNetwork, eval_set: EvalSet, split: DataSplit) -> dict[str, float]:
    """Where the residual stage helps, and whether the primary token means the same reversed and in another clip."""
    errors = stage_errors(network, eval_set.prepared)
    removed = errors[:, 1] - errors[:, 2]
    cut, shift = len(removed) * 3 // 4, eval_set.velocities.camera[:, :2]
    primary = read_tokens(network, eval_set.prepared)["primary"]
    probe, reversed_ = fit_regression(primary[:cut], shift[:cut]), read_tokens(network, eval_set.prepared[cut:].flip(1))
    flipped = (probe(primary[cut:]) * probe(reversed_["primary"])).sum(1) < 0

    donors = Velocities(*(part[:BATCH_SIZE] for part in eval_set.velocities))
    flags = torch.full_like(donors.object[:, 0], STATIC_SCENE)
    scenes = rigid_scenes(Dice(1, network.device), split, replace(network.config, frames=3), flags, donors)
    opposite, start, alike = network.standardise(network.prepare(scenes.render_clean())).unbind(1)
    moved = network.advance(start, primary[:BATCH_SIZE], None)
    follows = (moved - alike).square().mean((1, 2)) < (moved - opposite).square().mean((1, 2))
    return {
        "residual_gain_on_object": removed[eval_set.on_object].mean().item(),
        "residual_gain_elsewhere": removed[~eval_set.on_object].mean().item(),
        "reversal_flips": flipped.float().mean().item(),
        "swap_follows_donor": follows.float().mean().item(),
    }


def score_all(network: SdmNetwork, data: Sequence[Path], count: int) -> dict[str, dict[str, float]]:
    split = read_test_split(data, network.config.side, network.device)
    eval_set = make_eval_set(network, split, count)
    rng = Dice(0, network.device)
    real = network.prepare(real_clips(rng, split, network.config, count // 8)) if split.videos else None
    baselines = linear_probe_errors(baseline_tokens(eval_set), eval_set.velocities)

    def score(one: SdmNetwork) -> dict[str, float]:
        tokens = read_tokens(one, eval_set.prepared)
        tokens["both"] = torch.cat(list(tokens.values()), 1)
        scores = linear_probe_errors(tokens, eval_set.velocities) | baselines
        scores |= score_prediction(one, eval_set.prepared) | score_roles(one, eval_set, split)
        on_real = {} if real is None else score_prediction(one, real)
        return scores | {f"real_{name}": value for name, value in on_real.items()}

    return network.beside_untrained(score)
