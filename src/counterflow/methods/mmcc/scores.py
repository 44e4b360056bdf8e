"""Ordering, the arrow of time and anticipation, as one number for each story."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.evaluation.linear_probe import fit_values
from counterflow.methods.mmcc.config import FRAMES, TEXT
from counterflow.methods.mmcc.network import MmccNetwork
from counterflow.methods.mmcc.nodes import Nodes
from counterflow.methods.mmcc.order import best_order, edit_distance, kendall, spearman

Scores = dict[str, list[float]]
RECALL_AT = (1, 5, 10)
MOST_SHUFFLED = {FRAMES: 5, TEXT: 16}  # evenly spaced
OFFSET_SECONDS = 30.0  # of the baseline that predicts at one fixed offset


@torch.no_grad()
def score_order(network: MmccNetwork, stories: Sequence[Nodes]) -> Scores:
    """Each story's sentences, and its frames, are shuffled and put back. By chance, Kendall is 0 and the arrow 0.5."""
    scores, dice = defaultdict(list), np.random.default_rng(0)
    for nodes in stories:
        for name, modality in (("sentences", TEXT), ("frames", FRAMES)):
            features = nodes.features(modality)
            if (count := min(len(features), MOST_SHUFFLED[modality])) < 2:
                continue
            rank = dice.permutation(count)
            shuffled = features[((rank + 0.5) * len(features) / count).astype(int)]
            table = network.transitions(modality, network.embed(modality, shuffled)).cpu().numpy()
            for measure in (kendall, spearman, edit_distance):
                scores[f"{name}_{measure.__name__}"].append(measure(rank[best_order(table)]))
            truth = rank.argsort()
            arrows = table[truth[:-1], truth[1:]] - table[truth[1:], truth[:-1]]
            scores[f"{name}_arrow"].append((np.sign(arrows).mean() + 1) / 2)
    return scores


@torch.no_grad()
def score_anticipation(network: MmccNetwork, stories: Sequence[Nodes], training: Sequence[Nodes] = ()) -> Scores:
    """From each frame, rank the different sentences of all `stories`. A hit is any that its story says later."""
    vectors = {
        one.text: vector for nodes in stories for one, vector in zip(nodes.utterances, nodes.sentences, strict=True)
    }
    numbers = {text: number for number, text in enumerate(vectors)}
    keys, scores = network.embed(TEXT, torch.stack(list(vectors.values()))).key, defaultdict(list)
    ways: dict[str, Callable[[Tensor], Tensor]] = {
        "": lambda frames: network.edge(network.state(FRAMES, network.embed(FRAMES, frames).z), forward=True),
        "_by_similarity": lambda frames: network.embed(FRAMES, frames).key,
    }
    if fixed := _fixed_offset_predictor(network, training):
        ways["_by_fixed_offset"] = fixed
    for nodes in stories:
        later = nodes.spans[:, 0] > nodes.frame_times[:, None]
        asked, later = nodes.frames[later.any(1)], later[later.any(1)]
        if not len(asked):
            continue
        said = torch.tensor([numbers[one.text] for one in nodes.utterances])
        for way, query in ways.items():
            best = (query(asked) @ keys.T).topk(min(max(RECALL_AT), len(keys))).indices.cpu()
            for k in RECALL_AT:
                found = (best[:, :k, None] == said).any(1)
                scores[f"recall_at_{k}{way}"].append((found & later).any(1).float().mean().item())
                scores[f"next_recall_at_{k}{way}"].append((found & (later.cumsum(1) == 1)).any(1).float().mean().item())
        right = [len(said[row].unique()) for row in later]
        for k in RECALL_AT:
            misses = [math.comb(len(keys) - count, k) / max(1, math.comb(len(keys), k)) for count in right]
            scores[f"recall_at_{k}_by_chance"].append(1 - float(np.mean(misses)))
    return scores


def _fixed_offset_predictor(network: MmccNetwork, stories: Sequence[Nodes]) -> Callable[[Tensor], Tensor] | None:
    """A linear map from a frame's key to that of the first sentence that is unfinished OFFSET_SECONDS later."""
    frames, sentences = list[Tensor](), list[Tensor]()
    for nodes in stories:
        unfinished = nodes.spans[:, 1] > nodes.frame_times[:, None] + OFFSET_SECONDS
        frames += nodes.frames[unfinished.any(1)]
        sentences += nodes.sentences[unfinished[unfinished.any(1)].byte().argmax(1)]
    if len(frames) < 2:
        return None
    probe = fit_values(network.embed(FRAMES, torch.stack(frames)).key, network.embed(TEXT, torch.stack(sentences)).key)
    return lambda asked: F.normalize(probe(network.embed(FRAMES, asked).key), dim=-1)
