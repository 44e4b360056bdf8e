"""From examples to a classifier and its score on those that were held out."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.evaluation.intervals import Interval, mean_interval, percent_interval
from counterflow.evaluation.linear_probe import fit_classifier
from counterflow.media.folders import open_each
from counterflow.training.config import LoopConfig
from counterflow.training.loop import train
from counterflow.transfer.backbone import Backbone
from counterflow.transfer.classifier import Classifier
from counterflow.transfer.examples import HOLD_OUT_EVERY, Example
from counterflow.transfer.recipe import FineTuning, FineTuningRecipe
from counterflow.utils.errors import InputError
from counterflow.utils.progress import Progress, reporting

BATCH_SIZE = 32
LEARNING_RATE = 2e-3
MAX_PATCHES = 40_000


class Fitted(NamedTuple):
    classifier: Classifier
    score: Interval  # in percent
    trained_on: int
    held_out: int


def fit_labels(
    backbone: Backbone, examples: Mapping[Path, Example], steps: int = 0, progress: Progress | None = None
) -> Fitted:
    """A linear probe on `backbone`, after `steps` of fine-tuning that change it. The score is accuracy."""
    total = len(examples) + steps
    read = dict(open_each(reporting(examples, total, progress), lambda video: backbone.prepare_video(video).cpu()))
    names = sorted({examples[path].label for path in read})
    if len({examples[path].label for path in read if not examples[path].held_out}) < 2:
        raise InputError("fewer than 2 classes have an example that could be read")
    labels = torch.tensor([names.index(examples[path].label) for path in read])
    held_out, prepared = torch.tensor([examples[path].held_out for path in read]), torch.stack(list(read.values()))

    def fit_linear_probe() -> tuple[Classifier, Tensor]:
        features = _in_batches(backbone.eval().pooled, prepared, backbone.device)
        fitted = fit_classifier(features[~held_out], labels[~held_out], len(names))
        return Classifier.from_linear_probe(backbone, fitted, names), fitted(features[held_out]).argmax(1)

    def report(share: float, _: object) -> None:
        if progress:
            progress(len(examples) + round(share * steps), total)

    classifier, predictions = fit_linear_probe()
    if steps:
        loop = LoopConfig(steps=steps, learning_rate=LEARNING_RATE, warmup_steps=1 + steps // 10, save_every=steps)
        config = FineTuning(loop=loop, model=classifier.config)
        recipe = FineTuningRecipe(config, backbone, prepared[~held_out], labels[~held_out])
        with tempfile.TemporaryDirectory() as scratch:
            train(recipe, loop, Path(scratch), str(backbone.device), report)
        classifier, predictions = fit_linear_probe()
    score = percent_interval(int((predictions == labels[held_out]).sum()), len(predictions))
    return Fitted(classifier, score, len(read) - len(predictions), len(predictions))


def fit_masks(backbone: Backbone, examples: Iterable[tuple[Tensor, Tensor]]) -> Fitted:
    """A linear probe on each patch. The score is the mean intersection over union."""
    pairs = list(examples)
    if len(pairs) < HOLD_OUT_EVERY:
        raise InputError(f"found {len(pairs)} clips or images with a NAME.mask.png, and need {HOLD_OUT_EVERY}")
    prepared, masks = map(torch.stack, zip(*pairs, strict=True))
    held_out = torch.arange(len(masks)) % HOLD_OUT_EVERY == 1
    patches = _in_batches(backbone.patches, prepared[~held_out], backbone.device)
    inside = F.adaptive_avg_pool2d(masks[~held_out].float(), (patches.shape[1], patches.shape[2])).flatten() > 0.5
    some = torch.randperm(len(inside), generator=torch.Generator().manual_seed(0))[:MAX_PATCHES]
    probe = fit_classifier(patches.flatten(0, 2)[some], inside[some].long(), 2)
    # Even odds would mark too little of a small, doubtful mask, so the cut is put where the overlap is best.
    margins, order = probe(patches.flatten(0, 2)).diff()[:, 0].sort(descending=True)
    probe.bias[1] -= margins[(inside[order].cumsum(0) / (inside.sum() + (~inside[order]).cumsum(0))).argmax()]
    classifier = Classifier.from_linear_probe(backbone, probe, ["outside", "inside"], per_patch=True)
    found = _in_batches(lambda part: classifier.mask(part, *masks.shape[1:]), prepared[held_out], backbone.device)
    both, either = ((found & masks[held_out]).sum((1, 2)), (found | masks[held_out]).sum((1, 2)))
    return Fitted(classifier, mean_interval(100 * (both / either).nan_to_num(1)), len(patches), len(found))


@torch.no_grad()
def _in_batches(work: Callable[[Tensor], Tensor], items: Tensor, device: torch.device) -> Tensor:
    return torch.cat([work(part.to(device)).cpu() for part in items.split(BATCH_SIZE)])
