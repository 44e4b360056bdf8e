"""The paper's diagnostics: whether a W2Rep model really uses time."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.training_data import DataSplit, read_test_split
from counterflow.devices import vector
from counterflow.drawing.sheets import Panel, colour_map
from counterflow.evaluation.linear_probe import fit_classifier
from counterflow.layers.sampling import pixel_grid
from counterflow.methods.w2rep.clips import mixed_clips, pans
from counterflow.methods.w2rep.masks import draw_masks
from counterflow.methods.w2rep.network import W2RepNetwork
from counterflow.methods.w2rep.similarity import patch_similarity
from counterflow.synth.dice import Dice

BATCH_SIZE = 16
SHIFT = 2  # patches


class Identification(NamedTuple):
    scores: dict[str, float]
    similarity: Tensor  # [T,T] between the prediction asked for frame i and the features of frame j


@torch.no_grad()
def identify_frames(network: W2RepNetwork, split: DataSplit, count: int) -> dict[str, Identification]:
    """Is the prediction for a frame nearest to that frame? On pans, and on real clips if there are any."""
    found = {}
    for kind, real_share in (("pan", 0), ("real", 1))[: 2 if split.videos else 1]:
        rng = Dice(0, network.device)
        batch_size = min(BATCH_SIZE, count)
        batches = (mixed_clips(rng, split, network.config, batch_size, real_share) for _ in range(0, count, BATCH_SIZE))
        scores, similarity, features = zip(*(_identify(rng, network, clips) for clips in batches), strict=True)
        means = {name: torch.stack([batch[name] for batch in scores]).mean().item() for name in scores[0]}
        found[kind] = Identification(means | _collapse(torch.cat(features)), torch.stack(similarity).mean(0).cpu())
    return found


def _identify(rng: Dice, network: W2RepNetwork, clips: Tensor) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    config, time = network.config, torch.arange(clips.shape[1], device=clips.device)
    masks, frame = draw_masks(rng, len(clips), config.grid, config.mask_blocks), rng.index(len(time), len(clips))
    source, targets, offsets = network.source(clips, frame, masks), network.targets(clips, masks), time - frame[:, None]
    own, other = (network.context(seen, masks) for seen in (clips, clips.roll(1, 0)))
    trials = {
        "identification": (own, offsets),
        "with_wrong_offset": (own, -offsets),
        "with_other_context": (other, offsets),
    }
    scores, losses, similarities = {}, [], []
    for name, trial in trials.items():
        predicted = network.predict_across(source, *trial, masks)
        cosine = torch.einsum("biqd,bjqd->bij", F.normalize(predicted, dim=-1), F.normalize(targets, dim=-1))
        scores[name] = (cosine.argmax(2) == time)[offsets != 0].float().mean()
        losses.append(F.smooth_l1_loss(predicted[offsets != 0], targets[offsets != 0]))
        similarities.append(cosine.mean(0) / targets.shape[2])
    scores["loss_with_other_context_over_own"] = losses[2] / losses[0]
    return scores, similarities[0], network.frame_features(clips[:, :1])[:, 0]


def _collapse(features: Tensor) -> dict[str, float]:
    """From [N,P,D], at each position: how alike different videos are, and in how many ways they differ."""
    unit = F.normalize(features, dim=-1)
    cosine = (unit.sum(0).square().sum(-1) - len(unit)) / (len(unit) * (len(unit) - 1))
    spectrum = F.normalize(torch.linalg.svdvals((features - features.mean(0)).flatten(0, 1)), p=1, dim=0)
    return {
        "cosine_between_videos": cosine.mean().item(),
        "effective_rank": torch.special.entr(spectrum).sum().exp().item(),
    }


@torch.no_grad()
def score_order(network: W2RepNetwork, split: DataSplit, count: int) -> dict[str, float]:
    """Probes that name one of four pan directions, tested unchanged on clips whose order is disturbed."""
    rng, length = Dice(1, network.device), network.config.frames
    compass = vector(1, 0, 0, 1, -1, 0, 0, -1, device=network.device).view(4, 2)
    labels = torch.arange(4 * count, device=network.device) % 2
    clips = torch.cat([pans(rng, split, network.config, compass[part]) for part in labels.split(BATCH_SIZE)])
    # Each clip comes with its reversal, so looks alone cannot pass one half.
    clips, labels = torch.stack([clips, clips.flip(1)], 1).flatten(0, 1), torch.stack([labels, labels + 2], 1).flatten()
    time, cut = torch.arange(length, device=network.device), len(clips) * 3 // 4
    orders = {
        "ordered": time,
        "reversed": time.flip(0),
        "shuffled": rng.uniform(0, 1, length).argsort(),
        "repeated": 0 * time,
    }
    readouts: dict[str, Callable[[Tensor], Tensor]] = {
        "joint": network.pooled,
        "context": lambda part: network.target.summarise(part).mean(1),
        "independent": partial(network.pooled, readout="independent"),
    }
    scores = {}
    for name, read in readouts.items():
        probe = fit_classifier(torch.cat([read(part) for part in clips[:cut].split(BATCH_SIZE)]), labels[:cut], 4)
        for order, frames in list(orders.items())[: 1 if name == "independent" else None]:
            answers = torch.cat([probe(read(part[:, frames])).argmax(1) for part in clips[cut:].split(BATCH_SIZE)])
            scores[f"{name}_probe_{order}"] = (answers == labels[cut:]).float().mean().item()
    return scores


@torch.no_grad()
def score_following(network: W2RepNetwork, photos: Tensor) -> dict[str, float]:
    """How often a patch's most similar place, in a photograph that has moved, is within a patch of the truth."""
    config, hits = network.config, []
    shift, places = SHIFT * config.patch, pixel_grid(config.grid, config.grid, device=photos.device).flatten(0, 1)
    for batch in photos.split(BATCH_SIZE):
        large = F.interpolate(batch.float(), config.side + shift, mode="bilinear", antialias=True).movedim(1, -1).byte()
        found = patch_similarity(network, large[:, shift:, shift:], large[:, :-shift, :-shift]).argmax(-1)
        near = (places[found] - places - SHIFT).abs().amax(-1) <= 1
        hits.append(near[:, places.amax(-1) < config.grid - SHIFT])
    return {"patch_followed": torch.cat(hits).float().mean().item()}


def score_all(
    network: W2RepNetwork, data: Sequence[Path], count: int
) -> tuple[dict[str, dict[str, float]], list[Panel]]:
    """The scores, and for each kind of clip the similarity of every prediction to every frame."""
    split, panels = read_test_split(data, network.config.side, network.device), []

    def score(one: W2RepNetwork) -> dict[str, float]:
        scores = dict[str, float]()
        for kind, found in identify_frames(one, split, count).items():
            scores |= {f"{kind}_{name}": value for name, value in found.scores.items()}
            centred = 100 * (found.similarity - found.similarity.mean(1, keepdim=True)).numpy()
            caption = f"{'Trained' if one is network else 'Untrained'}, {kind}: up to {centred.max():.2f}"
            panels.append(Panel(caption, colour_map(centred, centred.min(), centred.max())))
        return scores | score_order(one, split, count) | score_following(one, split.photos[:count])

    return network.beside_untrained(score), panels
