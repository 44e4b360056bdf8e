"""Ordering, the arrow of time and anticipation, as one number for each narration."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.evaluation.intervals import Interval, mean_interval
from counterflow.evaluation.linear_probe import fit_regression
from counterflow.methods.mmcc.config import FRAMES, TEXT
from counterflow.methods.mmcc.dataset import Narration
from counterflow.methods.mmcc.network import MmccNetwork
from counterflow.methods.mmcc.nodes import NodeReader, Nodes
from counterflow.methods.mmcc.order import best_order, edit_distance, kendall, spearman
from counterflow.utils.errors import InputError
from counterflow.utils.progress import Progress

Scores = dict[str, list[float]]
RECALL_AT = (1, 5, 10)
MAX_SHUFFLED = {FRAMES: 5, TEXT: 16}  # evenly spaced
OFFSET_SECONDS = 30.0  # of the baseline that predicts at one fixed offset


@torch.no_grad()
def score_order(network: MmccNetwork, narrations: Sequence[Nodes]) -> Scores:
    """Each video's sentences, and its frames, are shuffled and put back. By chance, Kendall is 0 and the arrow 0.5."""
    scores, rng = defaultdict(list), np.random.default_rng(0)
    for nodes in narrations:
        for name, modality in (("sentences", TEXT), ("frames", FRAMES)):
            features = nodes.features(modality)
            if (count := min(len(features), MAX_SHUFFLED[modality])) < 2:
                continue
            rank = rng.permutation(count)
            shuffled = features[((rank + 0.5) * len(features) / count).astype(int)]
            table = network.transitions(modality, network.embed(modality, shuffled)).cpu().numpy()
            for measure in (kendall, spearman, edit_distance):
                scores[f"{name}_{measure.__name__}"].append(measure(rank[best_order(table)]))
            truth = rank.argsort()
            arrows = table[truth[:-1], truth[1:]] - table[truth[1:], truth[:-1]]
            scores[f"{name}_arrow"].append((np.sign(arrows).mean() + 1) / 2)
    return scores


@torch.no_grad()
def score_anticipation(network: MmccNetwork, narrations: Sequence[Nodes], training: Sequence[Nodes] = ()) -> Scores:
    """From each frame, rank the different sentences of all `narrations`. A hit is any that its narration says later."""
    vectors = {
        one.text: vector for nodes in narrations for one, vector in zip(nodes.utterances, nodes.sentences, strict=True)
    }
    numbers = {text: number for number, text in enumerate(vectors)}
    keys, scores = network.embed(TEXT, torch.stack(list(vectors.values()))).key, defaultdict(list)
    ways: dict[str, Callable[[Tensor], Tensor]] = {
        "": lambda frames: network.edge(network.state(FRAMES, network.embed(FRAMES, frames).z), forward=True),
        "_by_similarity": lambda frames: network.embed(FRAMES, frames).key,
    }
    if fixed := _fixed_offset_predictor(network, training):
        ways["_by_fixed_offset"] = fixed
    for nodes in narrations:
        later = nodes.spans[:, 0] > nodes.frame_times[:, None]
        queries, later = nodes.frames[later.any(1)], later[later.any(1)]
        if not len(queries):
            continue
        said = torch.tensor([numbers[one.text] for one in nodes.utterances])
        for way, query in ways.items():
            best = (query(queries) @ keys.T).topk(min(max(RECALL_AT), len(keys))).indices.cpu()
            for k in RECALL_AT:
                found = (best[:, :k, None] == said).any(1)
                scores[f"recall_at_{k}{way}"].append((found & later).any(1).float().mean().item())
                scores[f"next_recall_at_{k}{way}"].append((found & (later.cumsum(1) == 1)).any(1).float().mean().item())
        right = [len(said[row].unique()) for row in later]
        for k in RECALL_AT:
            misses = [math.comb(len(keys) - count, k) / max(1, math.comb(len(keys), k)) for count in right]
            scores[f"recall_at_{k}_by_chance"].append(1 - float(np.mean(misses)))
    return scores


def _fixed_offset_predictor(network: MmccNetwork, narrations: Sequence[Nodes]) -> Callable[[Tensor], Tensor] | None:
    """A linear map from a frame's key to that of the first sentence that is unfinished OFFSET_SECONDS later."""
    frames, sentences = list[Tensor](), list[Tensor]()
    for nodes in narrations:
        unfinished = nodes.spans[:, 1] > nodes.frame_times[:, None] + OFFSET_SECONDS
        frames += nodes.frames[unfinished.any(1)]
        sentences += nodes.sentences[unfinished[unfinished.any(1)].byte().argmax(1)]
    if len(frames) < 2:
        return None
    probe = fit_regression(
        network.embed(FRAMES, torch.stack(frames)).key, network.embed(TEXT, torch.stack(sentences)).key
    )
    return lambda queries: F.normalize(probe(network.embed(FRAMES, queries).key), dim=-1)


def score_all(
    models: Sequence[tuple[MmccNetwork, NodeReader]], narrations: Sequence[Narration], progress: Progress | None
) -> list[dict[str, Interval]]:
    """A column for each model and, for two, their difference. Narrations marked for training fit a baseline."""
    marked = any(narration.held_out for narration in narrations)
    columns = []
    for network, reader in models:
        nodes = reader.read_each(narrations, progress)
        tested = [one for one in nodes if one.narration.held_out or not marked]
        training = [one for one in nodes if marked and not one.narration.held_out]
        if not tested:
            raise InputError("none of the videos that are marked for testing can be used")
        scores = score_order(network, tested) | score_anticipation(network, tested, training)
        for name in [name for name in scores if f"{name}_by_similarity" in scores and not name.startswith("next")]:
            scores[f"{name}_over_similarity"] = np.subtract(scores[name], scores[f"{name}_by_similarity"]).tolist()
        columns.append(scores)
    if len(columns) == 2:
        columns.append({name: np.subtract(columns[0][name], columns[1][name]).tolist() for name in columns[0]})
    return [{name: mean_interval(column[name]) for name in sorted(column)} for column in columns]
