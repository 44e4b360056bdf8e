"""MMCC's losses. Every pick is a soft attention, so a whole cycle has a gradient.

Shapes: B windows, S starts, N nodes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.layers.transformer import gather_tokens
from counterflow.methods.mmcc.config import FRAMES, TEXT, MmccTraining
from counterflow.methods.mmcc.network import MASKED_LOGIT, Embedded, MmccNetwork
from counterflow.methods.mmcc.windows import NEAR_SECONDS, Windows
from counterflow.synth.dice import Dice

UNIMODAL_PROBABILITY = 0.5  # of a cycle that takes no counterparts, as a lone picture or sentence must in use
POWER = 0.25  # at 1 an edge may settle for its easiest target; near 0 it must spread over them all
TARGET_DECAY = 0.05  # of a target node's weight, over the length of a window
SIMILARITY_WEIGHT, SIMILARITY_MARGIN = 3.0, 0.5


def correspondence_loss(network: MmccNetwork, nodes: list[Embedded], windows: Windows) -> Tensor:
    """Each node must pick out what is simultaneous with it, among the other modality's nodes of the whole batch."""
    paired = nodes[FRAMES].valid[:, :, None] & nodes[TEXT].valid[:, None] & (windows.lead.abs() <= NEAR_SECONDS)
    nearness, losses = (-windows.lead.abs().log1p()).masked_fill(~paired, MASKED_LOGIT), []
    for modality, weights, pairs in ((FRAMES, nearness, paired), (TEXT, nearness.mT, paired.mT)):
        probs = _in_batch_log_probs(network, nodes[modality].key, nodes[1 - modality], windows)
        losses.append(_mean(-(probs + weights).logsumexp(2), pairs.any(2)))
    return torch.stack(losses).mean()


def cycle_losses(
    rng: Dice, network: MmccNetwork, nodes: list[Embedded], modality: int, config: MmccTraining
) -> dict[str, Tensor]:
    """From starts in one modality, to a future, and back."""
    own, others = nodes[modality], nodes[1 - modality]
    order = torch.arange(own.valid.shape[1], device=rng.device)
    has_future = order < own.valid.sum(1, keepdim=True) - 1
    with torch.no_grad():
        grounding = (own.key @ others.key.mT).masked_fill(~others.valid[:, None], -1).amax(-1)
        logits = (grounding * (not config.uniform_starts) / network.config.temperature).masked_fill(
            ~has_future, MASKED_LOGIT
        )
        start = torch.multinomial(logits.softmax(-1), config.starts, replacement=True, generator=rng.generator)
    lone = rng.chance(UNIMODAL_PROBABILITY if config.modalities == "both" else 1, *start.shape, 1)

    def state(z: Tensor, key: Tensor) -> Tensor:
        return network.state(modality, z, torch.where(lone, z, network.counterpart(key, others)))

    first, later = gather_tokens(own.z, start), order > start[..., None]
    ahead = network.edge(state(first, gather_tokens(own.key, start)), forward=True)
    alpha = network.attend(ahead, own, later | (not config.restrict_forward)).exp()
    future = alpha @ own.z
    behind = network.edge(state(future, F.normalize(alpha @ own.key, dim=-1)), forward=False)
    beta = network.attend(behind, own, (order < alpha.argmax(-1, keepdim=True)) | (not config.restrict_backward))

    losses = {}
    if config.cycle:
        losses["cycle"] = -beta.take_along_dim(start[..., None], -1)[..., 0].clamp(min=-20)
    if config.stillness:
        cosines = F.cosine_similarity(future, torch.stack([first, beta.exp() @ own.z]), dim=-1)
        losses["stillness"] = SIMILARITY_WEIGHT * (cosines - SIMILARITY_MARGIN).relu().sum(0)
    if config.direction:
        losses["direction"] = -network.attend(ahead, own).masked_fill(~later, MASKED_LOGIT).logsumexp(-1)
    return {name: _mean(loss, has_future.any(1, keepdim=True).expand_as(loss)) for name, loss in losses.items()}


def anticipation_loss(network: MmccNetwork, nodes: list[Embedded], windows: Windows, modality: int) -> Tensor:
    """A lone node's edges must pick out its own narration's later, or earlier, nodes of both kinds in the whole batch.

    Within a window, an edge could point at "serve" from anywhere. Other narrations' nodes make it keep to the subject.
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
            beyond = (sign * lead > 0) & targets.valid[:, None]
            steps = beyond.cumsum(2) if sign > 0 else beyond.flip(2).cumsum(2).flip(2)
            wanted = F.normalize(
                beyond * TARGET_DECAY ** (steps / targets.valid.sum(1).clamp(min=1)[:, None, None]), p=1, dim=2
            )
            logits = POWER * _in_batch_log_probs(network, edge, targets, windows) + wanted.log().clamp(min=MASKED_LOGIT)
            nll = -logits.logsumexp(2) / POWER
            total.append(_mean(nll, own.valid & beyond.any(2)))
    return torch.stack(total).mean()


def _in_batch_log_probs(network: MmccNetwork, query: Tensor, targets: Embedded, windows: Windows) -> Tensor:
    """Log probabilities [B,Q,N] of each window's `targets` under its `query` [B,Q,D]. Other videos' are negatives."""
    itself = torch.eye(len(query), dtype=torch.bool, device=query.device)
    negatives = (itself | (windows.narration[:, None] != windows.narration)).repeat_interleave(
        targets.valid.shape[1], 1
    )
    probs = network.attend(query, Embedded(*(part.flatten(0, 1) for part in targets)), negatives[:, None])
    return probs.unflatten(2, (len(query), -1)).transpose(1, 2)[itself]


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
