"""What a trained MMCC can be asked: cycles, transitions, an order, and what comes next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.drawing.pages import Card
from counterflow.methods.mmcc.config import FRAMES, TEXT
from counterflow.methods.mmcc.network import Embedded, MmccNetwork
from counterflow.methods.mmcc.nodes import Nodes
from counterflow.methods.mmcc.order import best_order
from counterflow.utils.errors import InputError

DUPLICATE_COSINE = 0.9  # the cosine of frozen features above which two frames are one moment
MAX_FRAMES = 1200  # among which transitions are sought; a longer video gives every second one, and so on


class Node(NamedTuple):
    nodes: Nodes
    modality: int
    number: int

    def card(self, role: str, score: float | None = None) -> Card:
        narration, facts = self.nodes.narration, dict[str, object]({"role": role, "video": self.nodes.narration.name})
        facts |= {} if score is None else {"score": round(score, 4)}
        if self.modality == TEXT:
            start, _, text = self.nodes.utterances[self.number]
            return Card(facts | {"time": start, "sentence": text})
        facts["time"] = round(self.nodes.frame_times[self.number].item(), 3)
        facts |= {} if narration.video else {"picture": str(narration.stills[self.number][1])}
        return Card(facts, lambda: self.nodes.picture(self.number))


class Cycle(NamedTuple):
    stops: dict[str, Node]
    closed: bool


@torch.no_grad()
def find_cycles(network: MmccNetwork, nodes: Nodes, modality: int, time: float | None, count: int) -> list[Cycle]:
    """With hard picks, from the node nearest to `time`, or else from the `count` that have the best counterparts."""
    own, others = (network.embed(kind, nodes.features(kind)) for kind in (modality, 1 - modality))
    if len(own.z) < 2 or not len(others.z):
        raise InputError(f"{nodes.narration.name} has too few frames for a cycle")
    grounding, counterpart = (own.key @ others.key.T).max(1)
    state = network.state(modality, own.z, others.z[counterpart])
    order = torch.arange(len(own.z), device=network.device)
    starts = grounding[:-1].topk(min(count, len(order) - 1)).indices.sort().values
    if time is not None:
        times = (nodes.frame_times, nodes.spans.mean(1))[modality][:-1]
        starts = (times - time).abs().argmin()[None].to(network.device)
    futures = network.attend(network.edge(state[starts], forward=True), own, order > starts[:, None]).argmax(1)
    returns = network.attend(network.edge(state[futures], forward=False), own).argmax(1)
    cycles = []
    for start, future, back in zip(starts.tolist(), futures.tolist(), returns.tolist(), strict=True):
        stops = {
            "start": (modality, start),
            "its counterpart": (1 - modality, int(counterpart[start])),
            "future": (modality, future),
            "the future's counterpart": (1 - modality, int(counterpart[future])),
            "return": (modality, back),
        }
        cycles.append(Cycle({role: Node(nodes, *place) for role, place in stops.items()}, back == start))
    return cycles


@torch.no_grad()
def find_transitions(network: MmccNetwork, nodes: Nodes, count: int) -> list[tuple[Node, Node, float]]:
    """The pairs of frames, earlier and later, in which the second is most nearly the predicted future of the first."""
    step = -(-len(nodes.frames) // MAX_FRAMES)
    if len(nodes.frames) < 2:
        raise InputError(f"{nodes.narration.name} is too short: it needs frames at least a second apart")
    unit = F.normalize(nodes.frames[::step].float(), dim=1)
    scores = network.transitions(FRAMES, network.embed(FRAMES, nodes.frames[::step])).cpu()
    alike = unit @ unit.T > DUPLICATE_COSINE
    available, pairs = (~alike).triu(1), list[tuple[Node, Node, float]]()
    while available.any() and len(pairs) < count:
        before, after = divmod(int(scores.masked_fill(~available, -torch.inf).argmax()), len(scores))
        pairs.append(
            (Node(nodes, FRAMES, before * step), Node(nodes, FRAMES, after * step), scores[before, after].item())
        )
        available &= ~(alike[before, :, None] | alike[after])
    if not pairs:
        raise InputError(f"nothing changes in {nodes.narration.name}: all its frames are alike")
    return pairs


@torch.no_grad()
def unshuffle(network: MmccNetwork, modality: int, features: Tensor) -> np.ndarray:
    return best_order(network.transitions(modality, network.embed(modality, features)).cpu().numpy())


@torch.no_grad()
def anticipate(
    network: MmccNetwork,
    query: Embedded,
    modality: int,
    among: Sequence[Nodes],
    answer_in: int,
    forward: bool,
    count: int,
) -> list[tuple[Node, float]]:
    """The nodes of `among` that the lone node `query` points at, with their probabilities. Near copies are skipped."""
    indices = [Node(nodes, answer_in, number) for nodes in among for number in range(len(nodes.features(answer_in)))]
    if not indices:
        raise InputError("there are no frames to answer with")
    features = torch.cat([nodes.features(answer_in) for nodes in among])
    candidates, unit = network.embed(answer_in, features), F.normalize(features.float(), dim=1)
    probs = network.attend(network.edge(network.state(modality, query.z), forward), candidates)[0].exp().cpu()
    available, answers = (candidates.z @ query.z[0] < 0.999).cpu(), list[tuple[Node, float]]()
    while available.any() and len(answers) < count:
        best = int((probs + available).argmax())
        answers.append((indices[best], probs[best].item()))
        available &= unit @ unit[best] <= DUPLICATE_COSINE
    return answers
