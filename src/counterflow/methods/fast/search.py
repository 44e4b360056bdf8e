"""One coarse-to-fine step: compare a point's two views with the features round a guess.

Shapes: N points, V views, K support cells, D displacements, C channels. Distances are in cells.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from counterflow.layers.mlp import StateUpdate
from counterflow.layers.sampling import window_offsets

VIEWS = 2  # the point on its query frame, and as it was last seen
SUPPORT = 5  # side of the patch of cells that describes a point
MIDDLE = SUPPORT**2 // 2
WINDOW = 7  # side of the square of displacements tried
REGION = SUPPORT + WINDOW - 1
HEADS = 4  # guesses at which neighbours move with the point


class Search(nn.Module):
    offsets: Tensor
    band: Tensor

    def __init__(self, channels: int, state: int) -> None:
        super().__init__()
        cells, displacements, maps = SUPPORT**2, WINDOW**2, VIEWS * HEADS
        self.register_buffer("offsets", window_offsets(WINDOW), persistent=False)
        self.register_buffer("band", _band(), persistent=False)
        self.likeness = nn.Linear(channels, HEADS, bias=False)
        nearness = -window_offsets(SUPPORT).square().sum(-1) / torch.tensor([0.4, 1.5, 4, 16])[:, None]
        self.nearness = nn.Parameter(nearness)
        self.support_from_state = nn.Linear(state, maps * cells, bias=False)
        self.support_from_match = nn.Parameter(torch.zeros(HEADS, 3))
        self.read = StateUpdate(state, maps * (displacements + 1) + 1, 2 * state)
        self.think = StateUpdate(state, 0, 2 * state)
        self.decide = nn.Linear(state, maps + displacements + 1)
        self.review = StateUpdate(state, VIEWS * cells + 4, state)
        for layer in (self.support_from_state, self.decide):
            nn.init.zeros_(layer.weight)

    def support(self, cells: Tensor) -> Tensor:
        """From appearance alone, logits [...,HEADS,K] of which `cells` [...,K,C] belong with the middle one."""
        middle = cells[..., MIDDLE, None, :]
        return self.nearness + 8 * self.likeness((cells - middle).square()).mT

    def forward(
        self, state: Tensor, cells: Tensor, support: Tensor, region: Tensor, uncertainty: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The new state, the step [N,2] to take and the logits [N,D] behind it.

        `cells` [N,V,K,C] and `support` [N,V,HEADS,K] describe the point; `region` [N,REGION,REGION,C]
        surrounds the guess; `uncertainty` [N,1] is the log of how far off centre the second view may be.
        """
        match = self._correlate(cells, region)
        pooled = (support + self._live_support(state, match)).softmax(-1) @ match
        pooled = pooled.flatten(1, 2)
        peak = pooled.amax(-1, keepdim=True)
        sharpened = ((pooled - peak) * 6).exp()
        state = self.think(self.read(state, 2 * sharpened.flatten(1), 4 * peak[..., 0] - 3, uncertainty))

        gates, correction, pull = self.decide(F.rms_norm(state, state.shape[-1:])).split(
            [VIEWS * HEADS, WINDOW**2, 1], -1
        )
        logits = (4 * F.softplus(gates)[..., None] * pooled).sum(1) + correction
        logits = logits - 0.2 * F.softplus(pull) * self.offsets.square().sum(-1)
        # Averaging over two peaks would land between them, so only the best one's neighbours count.
        near_best = (self.offsets - self.offsets[logits.argmax(-1), None]).abs().amax(-1) < 1.5
        probs = logits.masked_fill(~near_best, -torch.inf).softmax(-1)
        step = probs @ self.offsets

        agreement = (probs.detach()[:, None] @ match.detach().flatten(1, 2).mT)[:, 0]
        all_probs = logits.detach().softmax(-1)
        certainty = torch.stack([(all_probs * near_best).sum(-1), all_probs.amax(-1)], -1)
        return self.review(state, 3 * agreement - 2, 4 * certainty - 2, step.detach()), step, logits

    def _live_support(self, state: Tensor, match: Tensor) -> Tensor:
        """Favour cells that match somewhere, that match at the guess, and that agree with the middle."""
        match = match.detach()
        middle = (10 * match[:, :, MIDDLE, None]).softmax(-1)
        cues = torch.stack([match.amax(-1), match[..., WINDOW**2 // 2], (middle @ match.mT)[:, :, 0]], 2)
        from_state = self.support_from_state(F.rms_norm(state, state.shape[-1:]))
        return 8 * self.support_from_match @ cues + 0.5 * from_state.view(-1, VIEWS, HEADS, SUPPORT**2)

    def _correlate(self, cells: Tensor, region: Tensor) -> Tensor:
        """Each support cell against the same cell of the region under each displacement: [N,V,K,D]."""
        everything = cells.flatten(1, 2) @ region.flatten(1, 2).mT
        return everything.flatten(1).index_select(1, self.band).view(len(cells), VIEWS, SUPPORT**2, WINDOW**2)


def _band() -> Tensor:
    """Places in the product of all cells with a region: cell (i, j) under displacement (y, x) meets (i + y, j + x)."""
    area = REGION**2
    strides = SUPPORT**2 * area, SUPPORT * area + REGION, area + 1, REGION, 1
    return torch.arange(VIEWS * strides[0]).as_strided((VIEWS, SUPPORT, SUPPORT, WINDOW, WINDOW), strides).flatten()
