"""Batches of windows: runs of utterances, with the frames of their time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from counterflow.methods.mmcc.config import MmccTraining
from counterflow.methods.mmcc.nodes import Nodes
from counterflow.synth.dice import Dice

NEAR_SECONDS = 2.0  # a frame this near to an utterance is its counterpart


class Windows(NamedTuple):
    """Each list has the frames' entry and then the text's."""

    features: list[Tensor]  # [B,N,C], in order of time and padded
    valid: list[Tensor]  # bool [B,N]
    lead: Tensor  # [B,F,U] seconds from each frame to each utterance: 0 within it, and negative after it
    narration: Tensor  # [B]


def draw_windows(rng: Dice, narrations: Sequence[Nodes], config: MmccTraining, device: torch.device) -> Windows:
    """`rng` is on the CPU, where the narrations are."""
    chosen = rng.uniform(0, 1, len(narrations)).topk(min(config.windows, len(narrations))).indices
    chosen = chosen.repeat(config.windows // len(chosen))
    frames, times, sentences, spans = zip(
        *(_window(rng, narrations[at], config) for at in chosen.tolist()), strict=True
    )
    features = [_padded(part).to(device) for part in (frames, sentences)]
    valid = [
        _padded([torch.ones(len(one), dtype=torch.bool) for one in part]).to(device) for part in (frames, sentences)
    ]
    time, (start, end) = _padded(times)[..., None], _padded(spans)[:, None].unbind(-1)
    return Windows(
        features, valid, ((start - time).clamp(min=0) + (end - time).clamp(max=0)).to(device), chosen.to(device)
    )


def _window(rng: Dice, nodes: Nodes, config: MmccTraining) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    first = int(rng.index(max(1, len(nodes.sentences) - config.window_utterances + 1)))
    run = slice(first, first + config.window_utterances)
    spans, times = nodes.spans[run], nodes.frame_times
    near = ((times >= spans.min() - NEAR_SECONDS) & (times <= spans.max() + NEAR_SECONDS)).nonzero()[:, 0]
    kept = near[rng.uniform(0, 1, len(near)).argsort()[: config.window_frames]].sort().values
    return nodes.frames[kept], times[kept], nodes.sentences[run], spans


def _padded(rows: Sequence[Tensor]) -> Tensor:
    """To a length of at least 1, since no window of a batch need have a frame."""
    return pad_sequence([*rows, rows[0].new_zeros(1, *rows[0].shape[1:])], batch_first=True)[:-1]
