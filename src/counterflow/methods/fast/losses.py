"""How the fast tracker's answers are marked."""

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.labels import USABLE_SLACK
from counterflow.layers.sampling import sample_patches
from counterflow.methods.fast.encoder import cell_size, to_cells
from counterflow.methods.fast.network import Workings
from counterflow.methods.fast.search import WINDOW

HIDDEN_WEIGHT = 0.25  # a hidden point should still move with its surroundings
LOST_DISTANCE = 8.0
SHARPNESS = 16.0  # turns similarities into logits


def point_losses(workings: Workings, truth: Tensor, visible: Tensor, slack: Tensor) -> dict[str, Tensor]:
    """Losses for each point, as [N]. Errors well within a label's `slack` cost next to nothing."""
    known = slack.isfinite()
    slack = slack.nan_to_num(posinf=0)

    def distance(xy: Tensor) -> Tensor:
        return ((xy - truth).square().sum(-1) + slack.square() + 1e-6).sqrt() - slack / 2

    def surprise(logit: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logit, label.float(), reduction="none")

    search, promise = [], []
    for step in workings.searches:
        size = cell_size(step.level)
        # The truth, spread bilinearly over the window; it fades out where the window cannot reach.
        places = torch.arange(WINDOW, device=truth.device) - WINDOW // 2
        x, y = (1 - ((truth - step.guess)[..., None] / size - places).abs()).clamp(min=0).unbind(1)
        cross_entropy = -((y[:, :, None] * x[:, None]).flatten(1) * step.logits.log_softmax(-1)).sum(-1)
        search.append(cross_entropy + (4 * distance(step.xy) / size).log1p())
        promise.append(surprise(step.promise, visible & (distance(step.xy) < size)))
    polish = [(distance(xy) / 0.2).log1p() for xy in workings.polishes]
    estimate = workings.estimate
    weight, error = torch.where(visible, 1.0, HIDDEN_WEIGHT) * (slack < USABLE_SLACK), distance(estimate.xy).detach()
    losses = {
        "search": weight * torch.stack(search).mean(0),
        "promise": 0.6 * torch.stack(promise).mean(0),
        "polish": weight * torch.stack(polish).mean(0),
        "visibility": 1.5 * surprise(estimate.seen, visible & (error < LOST_DISTANCE)),
        "error": 0.3 * (estimate.log_error - (error + 0.02).log()).abs(),
    }
    return {name: loss * known for name, loss in losses.items()}


def distinctness_loss(looks: Tensor, features: list[Tensor], frame: Tensor, truth: Tensor, visible: Tensor) -> Tensor:
    """A point's `looks` [N,levels,C] should pick out its true place among all cells of its frame.

    The points are shared equally, and in order, among the frames of `features`.
    """
    losses = []
    for level, cells in enumerate(features):
        sharp = SHARPNESS * looks[:, level]
        right = sample_patches(cells, frame, to_cells(truth, level), 1)[:, 0, 0]
        rivals = sharp.unflatten(0, (len(cells), -1)) @ cells.flatten(1, 2).mT
        losses.append(rivals.logsumexp(-1).flatten() - (sharp * right).sum(-1))
    return 0.1 * (torch.stack(losses) * visible).mean()
