"""MMCC's losses. Every pick is a soft attention, so a whole cycle has a gradient.

Shapes: B windows, S starts, N nodes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.transformer import pick_tokens
from counterflow.methods.mmcc.config import FRAMES, TEXT, MmccTraining
from counterflow.methods.mmcc.network import BARRED, Embedded, MmccNetwork
from counterflow.methods.mmcc.windows import NEAR_SECONDS, Windows
from counterflow.synth.dice import Dice

LONE_CHANCE = 0.5  # of a cycle that takes no counterparts, as a lone picture or sentence must in use
STILLNESS_WEIGHT, STILLNESS_MARGIN = 3.0, 0.5


def correspondence_loss(network: MmccNetwork, nodes: list[Embedded], windows: Windows) -> Tensor:
    """Each node must pick out what is simultaneous with it, among the other modality's nodes of the whole batch."""
    nearness = (windows.lead.abs() <= NEAR_SECONDS) / (1 + windows.lead.abs())
    to_text = _pick_in_batch(network, nodes[FRAMES].key, nodes[FRAMES].valid, nodes[TEXT], nearness, windows)
    to_frames = _pick_in_batch(network, nodes[TEXT].key, nodes[TEXT].valid, nodes[FRAMES], nearness.mT, windows)
    return (to_text + to_frames) / 2


def cycle_losses(
    dice: Dice, network: MmccNetwork, nodes: list[Embedded], modality: int, config: MmccTraining
) -> dict[str, Tensor]:
    """From starts in one modality, to a future, and back."""
    own, others = nodes[modality], nodes[1 - modality]
    order = torch.arange(own.valid.shape[1], device=dice.device)
    has_future = order < own.valid.sum(1, keepdim=True) - 1
    with torch.no_grad():
        grounding = (own.key @ others.key.mT).masked_fill(~others.valid[:, None], -1).amax(-1)
        odds = (grounding * (not config.uniform_starts) / network.config.temperature).masked_fill(~has_future, BARRED)
        start = torch.multinomial(odds.softmax(-1), config.starts, replacement=True, generator=dice.generator)
    lone = dice.chance(LONE_CHANCE if config.modalities == "both" else 1, *start.shape, 1)

    def state(z: Tensor, key: Tensor) -> Tensor:
        return network.state(modality, z, torch.where(lone, z, network.counterpart(key, others)))

    first, later = pick_tokens(own.z, start), order > start[..., None]
    ahead = network.edge(state(first, pick_tokens(own.key, start)), forward=True)
    alpha = network.attend(ahead, own, later | (not config.restrict_forward)).exp()
    future = alpha @ own.z
    behind = network.edge(state(future, F.normalize(alpha @ own.key, dim=-1)), forward=False)
    beta = network.attend(behind, own, (order < alpha.argmax(-1, keepdim=True)) | (not config.restrict_backward))

    losses = {}
    if config.cycle:
        losses["cycle"] = -beta.take_along_dim(start[..., None], -1)[..., 0].clamp(min=-20)
    if config.stillness:
        cosines = (F.cosine_similarity(future, end, dim=-1) for end in (first, beta.exp() @ own.z))
        losses["stillness"] = STILLNESS_WEIGHT * sum((cosine - STILLNESS_MARGIN).relu() for cosine in cosines)
    if config.direction:
        losses["direction"] = -network.attend(ahead, own).masked_fill(~later, BARRED).logsumexp(-1)
    return {name: _mean(loss, has_future.any(1, keepdim=True).expand_as(loss)) for name, loss in losses.items()}


def anticipation_loss(network: MmccNetwork, nodes: list[Embedded], windows: Windows, modality: int) -> Tensor:
    """A lone node's edges must pick out its own story's later, or earlier, nodes of both kinds in the whole batch.

    Within a window, an edge could point at "serve" from anywhere. Other stories' nodes make it keep to the subject.
    """
    own, total = nodes[modality], []
    order = torch.arange(own.valid.shape[1], device=own.z.device)
    across = windows.lead if modality == FRAMES else -windows.lead.mT
    for sign in (1, -1):
        edge = network.edge(network.state(modality, own.z), forward=sign > 0)
        for targets, lead in (
            (own, (order - order[:, None]).expand(len(across), -1, -1)),
            (nodes[1 - modality], across),
        ):
            total.append(_pick_in_batch(network, edge, own.valid, targets, (sign * lead > 0).float(), windows))
    return torch.stack(total).mean()


def _pick_in_batch(
    network: MmccNetwork, query: Tensor, asking: Tensor, targets: Embedded, wanted: Tensor, windows: Windows
) -> Tensor:
    """The loss for `query` [B,Q,D] missing its window's `wanted` [B,Q,N] among the `targets` of other stories too."""
    count, wanted = len(query), wanted * targets.valid[:, None]
    itself = torch.eye(count, dtype=torch.bool, device=query.device)
    rivals = (itself | (windows.story[:, None] != windows.story)).repeat_interleave(targets.valid.shape[1], 1)
    chances = network.attend(query, Embedded(*(part.flatten(0, 1) for part in targets)), rivals[:, None])
    own = chances.unflatten(2, (count, -1)).transpose(1, 2)[itself]
    return _mean(-(own + wanted.log().clamp(min=BARRED)).logsumexp(-1), asking & (wanted > 0).any(-1))


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
