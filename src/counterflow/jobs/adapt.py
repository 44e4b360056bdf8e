"""Fine-tuning the fast tracker to a user's own footage, within a time budget and without labels."""

import random
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.catalog import load_model
from counterflow.data.config import VideoConfig
from counterflow.data.labels import LabelCache
from counterflow.data.training_data import TrainingData
from counterflow.data.video_dataset import VideoDataset
from counterflow.evaluation.cycle import cycle_consistency
from counterflow.jobs.labelling import label_shot, sample_salient_points
from counterflow.media.folders import find_media
from counterflow.methods.fast.config import ADAPTING
from counterflow.methods.fast.recipe import TrackerRecipe
from counterflow.methods.fast.spec import METHOD
from counterflow.tracking.model import MotionModel
from counterflow.training.checkpoint import save_model
from counterflow.training.loop import train
from counterflow.utils.progress import Progress

SHOT_FRAMES, POINTS, MAX_CYCLE_ERROR = 20, 128, 2.5
HOLD_OUT_EVERY = 5
MAX_VAL_SHOTS = 32
CHECK_SHARE, LABEL_SHARE = 0.05, 0.15  # of the budget; the check is run twice
STANDARD_ERRORS = 2  # by which the new model must win


class Comparison(NamedTuple):
    """Cycle-consistency scores on held-out frames, in percent."""

    before: float
    after: float
    margin: float  # that a gain must pass, to be more than chance

    @property
    def improved(self) -> bool:
        return self.after - self.before > self.margin


def adapt(
    paths: Sequence[Path],
    config: VideoConfig,
    minutes: float,
    out: Path,
    model: str,
    device: str,
    progress: Progress | None = None,
) -> Comparison:
    """Write the adapted model to `out` if it scores better, and otherwise the starting `model` as it was."""
    started, budget = time.monotonic(), 60 * minutes

    def spent() -> float:
        share = (time.monotonic() - started) / budget
        if progress:
            progress(min(round(1000 * share), 1000), 1000)
        return share

    original, teacher = METHOD.load(model), load_model(model, device)
    videos = VideoDataset(
        find_media(paths, frame_folders=True).videos, config, SHOT_FRAMES, hold_out_every=HOLD_OUT_EVERY
    )
    for shots in (videos.val_shots, videos.train_shots):
        random.Random(0).shuffle(shots)  # there may be time for only some of them

    opened, val_clips, before = spent(), [], []
    for _, frames in videos.read_each(videos.val_shots[:MAX_VAL_SHOTS]):
        val_clips.append(frames)
        before.append(_score(teacher, frames))
        if spent() > opened + CHECK_SHARE:
            break
    checking = spent() - opened

    with tempfile.TemporaryDirectory() as scratch:
        cache, deadline = LabelCache(Path(scratch, "labels"), model), spent() + LABEL_SHARE
        labelled = []
        for shot, frames in videos.read_each(videos.train_shots):
            cache.save(frames, label_shot(teacher, frames, POINTS, MAX_CYCLE_ERROR))
            labelled.append(shot)
            if spent() > deadline:
                break
        videos.train_shots, videos.val_shots = labelled, labelled[:1]  # the loop's own check is not used
        loop = replace(ADAPTING.loop, minutes=minutes * max(0.05, 0.98 - spent() - checking))
        data = TrainingData(
            None, videos, cache, noise_std=float(np.median([estimate_noise(clip) for clip in val_clips]))
        )
        recipe = TrackerRecipe(replace(ADAPTING, loop=loop, model=original.config), data)
        recipe.model.load_state_dict(original.state_dict())
        tuned = train(recipe, loop, Path(scratch, "run"), device, lambda share, entry: spent())
        student, adapted = load_model(tuned, device), METHOD.load(tuned)

    old, new = 100 * torch.cat(before), 100 * torch.cat([_score(student, clip) for clip in val_clips])
    margin = STANDARD_ERRORS * (new - old).std() / len(new) ** 0.5
    comparison = Comparison(old.mean().item(), new.mean().item(), margin.item())
    best = adapted if comparison.improved else original
    save_model(out, best, "fast", asdict(best.config), adapted=comparison._asdict() | {"kept": comparison.improved})
    return comparison


def estimate_noise(frames: np.ndarray) -> float:
    """The noise of a shot in grey levels, from the blocks that change least between frames."""
    change = torch.tensor(frames[:8, :, :, 1]).float().diff(dim=0)
    return (F.avg_pool2d(change.square(), 8).flatten(1).quantile(0.2, 1).median() / 2).sqrt().item()


def _score(model: MotionModel, frames: np.ndarray) -> Tensor:
    return cycle_consistency(model, frames, sample_salient_points(frames, POINTS))
