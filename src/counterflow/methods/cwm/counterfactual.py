"""One counterfactual: predict frame 1 with and without a probe on frame 0, and read the difference.

Shapes: P pairs, Q points (shared equally, and in order, among the pairs), M masks, L the predictor's side.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.devices import mixed_precision
from counterflow.layers.sampling import pixel_grid
from counterflow.methods.cwm.predictor import Prediction, Predictor, resize
from counterflow.methods.cwm.probes import Probe

PEAK_RADIUS = 3


class CleanPass(NamedTuple):
    """The unprobed passes, which any number of points can share."""

    pairs: Tensor  # [P,2,3,L,L]
    hidden: Tensor  # [P,M,2,g,g]
    predicted: Tensor  # [P,M,3,L,L]
    tokens: Tensor  # [P,M,g,g,D]


class Outcome(NamedTuple):
    """All parts are [Q,M,3,L,L]."""

    probed_source: Tensor  # frame 0 with its probe, normalised
    clean: Tensor
    difference: Tensor  # probed prediction - clean prediction

    def heat(self, size: tuple[int, int]) -> Tensor:
        """[Q,*size]. Signs are kept until masks are averaged, so that each mask's own noise cancels."""
        return resize(self.difference.mean(1), size).abs().sum(1)

    def strength(self, size: tuple[int, int]) -> Tensor:
        """[Q]: how much of the probe arrived. Little does if the point is hidden."""
        peaks = [resize(one, size).abs().sum(1).amax((1, 2)) for one in self.difference.unbind(1)]
        return torch.stack(peaks).mean(0)


@dataclass(frozen=True)
class Experiment:
    predictor: Predictor
    probe: Probe
    bfloat16: bool = True
    batch_size: int = 1 << 30

    @torch.no_grad()
    def observe(self, pairs: Tensor, hidden: Tensor) -> CleanPass:
        predicted, tokens, *_ = self._predict(pairs.repeat_interleave(hidden.shape[1], 0), hidden.flatten(0, 1))
        return CleanPass(pairs, hidden, *(part.unflatten(0, hidden.shape[:2]) for part in (predicted, tokens)))

    def intervene(self, clean_pass: CleanPass, at: Tensor) -> Outcome:
        """Probe the pixels `at` [Q,2] of frame 0."""
        pair = torch.arange(len(at), device=at.device) // (len(at) // len(clean_pass.pairs))
        hidden, (column, row) = clean_pass.hidden[pair], (at // self.predictor.config.patch).unbind(-1)
        masks, tokens = hidden.shape[1], clean_pass.tokens[pair, :, row, column].flatten(0, 1)
        source, target = clean_pass.pairs[pair.repeat_interleave(masks)].unbind(1)
        probed_source = self.probe(source, at.repeat_interleave(masks, 0), tokens)
        probed = self._predict(torch.stack([probed_source, target], 1), hidden.flatten(0, 1)).frame
        clean = clean_pass.predicted[pair]
        return Outcome(probed_source.unflatten(0, (-1, masks)), clean, probed.view_as(clean) - clean)

    def _predict(self, pairs: Tensor, hidden: Tensor) -> Prediction:
        batches = zip(pairs.split(self.batch_size), hidden.split(self.batch_size), strict=True)
        with mixed_precision(pairs.device, self.bfloat16):
            parts = [self.predictor(*batch) for batch in batches]
        return Prediction(torch.cat([part.frame for part in parts]), torch.cat([part.tokens for part in parts]))


def hard_location(heat: Tensor) -> Tensor:
    """The (x, y) of the first maximum of each map [Q,H,W]."""
    index = heat.flatten(1).argmax(1)
    return torch.stack([index % heat.shape[2], index // heat.shape[2]], -1)


def soft_location(heat: Tensor, sharpness: float) -> Tensor:
    weights = (sharpness * heat).flatten(1).softmax(1)
    positions = pixel_grid(*heat.shape[1:], device=heat.device).flatten(0, 1)
    return weights @ positions / weights.sum(1, keepdim=True)  # a long float32 softmax does not quite sum to 1


def peak_location(heat: Tensor, sharpness: float) -> Tensor:
    """The soft location within the highest peak, so that a second peak cannot pull it."""
    offsets = pixel_grid(*heat.shape[1:], device=heat.device) - hard_location(heat)[:, None, None]
    return soft_location(heat.masked_fill(offsets.abs().amax(-1) > PEAK_RADIUS, -torch.inf), sharpness)
