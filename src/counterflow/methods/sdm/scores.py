"""The probe suite: what can be read from each token, and whether the two stages share the work as meant."""

from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.evaluation.linear_probe import fit_values, standardised_error
from counterflow.methods.sdm.clips import FASTEST, NO_FLAG, STATIC_SCENE, glides
from counterflow.methods.sdm.config import PATCH
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.synth.dice import Dice
from counterflow.synth.rigid import Paces
from counterflow.training.material import Supply

BATCH = 32


class Exam(NamedTuple):
    """Clips in which the camera and a thing both move."""

    prepared: Tensor  # [B,T,P,C]
    class_tokens: Tensor  # [B,T,C]
    paces: Paces
    on_thing: Tensor  # bool [B,P], in the last two frames


def make_exam(network: SdmNetwork, supply: Supply, count: int) -> Exam:
    dice, tokens, on_thing = Dice(0, network.device), [], []
    paces = Paces.random(dice, count, FASTEST)
    for camera, thing in zip(paces.camera.split(BATCH), paces.thing.split(BATCH), strict=True):
        scenes = glides(dice, supply, network.config, torch.full_like(thing[:, 0], NO_FLAG), Paces(camera, thing))
        tokens.append(network.frozen_tokens(scenes.render_clean()))
        on_thing.append(F.avg_pool2d(scenes.masks()[:, -2:].any(1).float(), PATCH).flatten(1) > 0.5)
    joined = torch.cat(tokens)
    return Exam(joined[:, :, 1:], joined[:, :, 0], paces, torch.cat(on_thing))


@torch.no_grad()
def read_tokens(network: SdmNetwork, prepared: Tensor) -> dict[str, Tensor]:
    primary, residual = torch.cat([network.pooled(part) for part in prepared.split(BATCH)]).chunk(2, -1)
    return {"primary": primary, "residual": residual}


def baseline_tokens(exam: Exam) -> dict[str, Tensor]:
    means = exam.prepared[:, -2:].mean(2, dtype=torch.float32)
    return {"cls": exam.class_tokens[:, -2:].flatten(1), "average_pool": means[:, 1] - means[:, 0]}


def probe_tokens(tokens: dict[str, Tensor], paces: Paces) -> dict[str, float]:
    """The standardised error of linear probes for the camera's shift, and for the thing's against the background."""
    motions = {"camera": paces.camera[:, :2], "object": paces.thing}
    return {
        f"{motion}_from_{name}": standardised_error(features, truth)
        for motion, truth in motions.items()
        for name, features in tokens.items()
    }


@torch.no_grad()
def stage_errors(network: SdmNetwork, prepared: Tensor) -> Tensor:
    """Each patch's error [B,4,P] in the last frame: of copying, of each stage, and with another clip's tokens."""
    errors = []
    for part in prepared.split(BATCH):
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
def score_roles(network: SdmNetwork, exam: Exam, supply: Supply) -> dict[str, float]:
    """Where the residual stage helps, and whether the primary token means the same reversed and in another clip."""
    errors = stage_errors(network, exam.prepared)
    removed = errors[:, 1] - errors[:, 2]
    cut, shift = len(removed) * 3 // 4, exam.paces.camera[:, :2]
    primary = read_tokens(network, exam.prepared)["primary"]
    probe, reversed_ = fit_values(primary[:cut], shift[:cut]), read_tokens(network, exam.prepared[cut:].flip(1))
    flipped = (probe(primary[cut:]) * probe(reversed_["primary"])).sum(1) < 0

    donors = Paces(*(part[:BATCH] for part in exam.paces))
    flags = torch.full_like(donors.thing[:, 0], STATIC_SCENE)
    scenes = glides(Dice(1, network.device), supply, replace(network.config, frames=3), flags, donors)
    opposite, start, alike = network.standardise(network.prepare(scenes.render_clean())).unbind(1)
    moved = network.advance(start, primary[:BATCH], None)
    follows = (moved - alike).square().mean((1, 2)) < (moved - opposite).square().mean((1, 2))
    return {
        "residual_gain_on_object": removed[exam.on_thing].mean().item(),
        "residual_gain_elsewhere": removed[~exam.on_thing].mean().item(),
        "reversal_flips": flipped.float().mean().item(),
        "swap_follows_donor": follows.float().mean().item(),
    }
