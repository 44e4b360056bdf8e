"""The fast tracker's losses. Their names are keys in a run's log."""

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.labels import MAX_TOLERANCE
from counterflow.layers.sampling import sample_patches
from counterflow.methods.fast.encoder import cell_size, to_cells
from counterflow.methods.fast.network import StageOutputs
from counterflow.methods.fast.search import WINDOW

HIDDEN_WEIGHT = 0.25  # a hidden point should still move with its surroundings
LOST_DISTANCE = 8.0
INVERSE_TEMPERATURE = 16.0  # turns similarities into logits


def point_losses(stages: StageOutputs, target_xy: Tensor, visible: Tensor, tolerance: Tensor) -> dict[str, Tensor]:
    """Losses for each point, as [N]. Errors well within a label's `tolerance` cost next to nothing."""
    known = tolerance.isfinite()
    tolerance = tolerance.nan_to_num(posinf=0)

    def distance(xy: Tensor) -> Tensor:
        return ((xy - target_xy).square().sum(-1) + tolerance.square() + 1e-6).sqrt() - tolerance / 2

    def bce(logit: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logit, label.float(), reduction="none")

    search, confidence = [], []
    for step in stages.searches:
        size = cell_size(step.level)
        # The label, spread bilinearly over the window; it fades out where the window cannot reach.
        positions = torch.arange(WINDOW, device=target_xy.device) - WINDOW // 2
        x, y = (1 - ((target_xy - step.guess)[..., None] / size - positions).abs()).clamp(min=0).unbind(1)
        cross_entropy = -((y[:, :, None] * x[:, None]).flatten(1) * step.logits.log_softmax(-1)).sum(-1)
        search.append(cross_entropy + (4 * distance(step.xy) / size).log1p())
        confidence.append(bce(step.confidence, visible & (distance(step.xy) < size)))
    refinement = [(distance(xy) / 0.2).log1p() for xy in stages.refinements]
    estimate = stages.estimate
    weight = torch.where(visible, 1.0, HIDDEN_WEIGHT) * (tolerance < MAX_TOLERANCE)
    error = distance(estimate.xy).detach()
    losses = {
        "search": weight * torch.stack(search).mean(0),
        "promise": 0.6 * torch.stack(confidence).mean(0),
        "polish": weight * torch.stack(refinement).mean(0),
        "visibility": 1.5 * bce(estimate.visibility, visible & (error < LOST_DISTANCE)),
        "error": 0.3 * (estimate.log_error - (error + 0.02).log()).abs(),
    }
    return {name: loss * known for name, loss in losses.items()}


def contrastive_loss(
    descriptors: Tensor, features: list[Tensor], frame: Tensor, target_xy: Tensor, visible: Tensor
) -> Tensor:
    """A point's `descriptors` [N,levels,C] should pick out its true position among all cells of its frame.

    The points are shared equally, and in order, among the frames of `features`.
    """
    losses = []
    for level, cells in enumerate(features):
        scaled = INVERSE_TEMPERATURE * descriptors[:, level]
        positives = sample_patches(cells, frame, to_cells(target_xy, level), 1)[:, 0, 0]
        negatives = scaled.unflatten(0, (len(cells), -1)) @ cells.flatten(1, 2).mT
        losses.append(negatives.logsumexp(-1).flatten() - (scaled * positives).sum(-1))
    return 0.1 * (torch.stack(losses) * visible).mean()
