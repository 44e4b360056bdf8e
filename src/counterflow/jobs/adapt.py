"""Tuning the fast tracker to a user's own footage, within a time budget and without labels."""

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

from counterflow.catalog import load_model, load_network
from counterflow.data.labels import LabelCache
from counterflow.data.video_dataset import Footage
from counterflow.evaluation.round_trip import round_trip_credit
from counterflow.jobs.labelling import Labelling, label_shot, lively_points
from counterflow.jobs.train import Job, teach_student
from counterflow.media.folders import find_videos
from counterflow.methods.fast.config import ADAPTING
from counterflow.methods.fast.network import FastNetwork
from counterflow.tracking.model import MotionModel
from counterflow.training.checkpoint import save_model
from counterflow.training.config import FootageConfig
from counterflow.training.material import Material
from counterflow.utils.progress import Progress

LABELLING = Labelling(shot_frames=20, frame_step=1, points=128, tolerance=2.5)
HOLD_OUT_EVERY = 5
MOST_TESTS = 32
CHECK_SHARE, LABEL_SHARE = 0.05, 0.15  # of the budget; the check is run twice
STANDARD_ERRORS = 2  # by which the new model must win


class Verdict(NamedTuple):
    """Round-trip scores on held-out frames, in percent."""

    before: float
    after: float
    margin: float  # that a gain must pass, to be more than chance

    @property
    def improved(self) -> bool:
        return self.after - self.before > self.margin


def adapt(
    videos: Sequence[Path], minutes: float, out: Path, model: str, device: str, progress: Progress | None = None
) -> Verdict:
    """Write the adapted model to `out` if it scores better, and otherwise the starting `model` as it was."""
    started, budget = time.monotonic(), 60 * minutes

    def spent() -> float:
        share = (time.monotonic() - started) / budget
        if progress:
            progress(min(round(1000 * share), 1000), 1000)
        return share

    original, teacher = load_network(model, FastNetwork), load_model(model, device)
    footage = Footage(find_videos(videos), FootageConfig(), LABELLING.shot_frames, hold_out_every=HOLD_OUT_EVERY)
    for shots in (footage.held_out, footage.training):
        random.Random(0).shuffle(shots)  # there may be time for only some of them

    opened, tests, before = spent(), [], []
    for _, frames in footage.read_each(footage.held_out[:MOST_TESTS]):
        tests.append(frames)
        before.append(_credit(teacher, frames))
        if spent() > opened + CHECK_SHARE:
            break
    checking = spent() - opened

    with tempfile.TemporaryDirectory() as scratch:
        cache, deadline = LabelCache(Path(scratch, "labels"), model), spent() + LABEL_SHARE
        labelled = []
        for shot, frames in footage.read_each(footage.training):
            cache.save(frames, label_shot(teacher, frames, LABELLING))
            labelled.append(shot)
            if spent() > deadline:
                break
        footage.training, footage.held_out = labelled, labelled[:1]  # the loop's own check is not used
        loop = replace(ADAPTING.loop, minutes=minutes * max(0.05, 0.98 - spent() - checking))
        material = Material(None, footage, cache, grain=float(np.median([measure_grain(test) for test in tests])))
        job = Job(Path(scratch, "run"), model, device, lambda share, entry: spent())
        tuned = teach_student(replace(ADAPTING, loop=loop), material, job)
        student, adapted = load_model(tuned, device), load_network(tuned, FastNetwork)

    old, new = 100 * torch.cat(before), 100 * torch.cat([_credit(student, test) for test in tests])
    margin = STANDARD_ERRORS * (new - old).std() / len(new) ** 0.5
    verdict = Verdict(old.mean().item(), new.mean().item(), margin.item())
    best = adapted if verdict.improved else original
    save_model(out, best, "fast", asdict(best.config), adapted=verdict._asdict() | {"kept": verdict.improved})
    return verdict


def measure_grain(frames: np.ndarray) -> float:
    """The noise of a shot in grey levels, from the blocks that change least between frames."""
    change = torch.tensor(frames[:8, :, :, 1]).float().diff(dim=0)
    return (F.avg_pool2d(change.square(), 8).flatten(1).quantile(0.2, 1).median() / 2).sqrt().item()


def _credit(model: MotionModel, frames: np.ndarray) -> Tensor:
    return round_trip_credit(model, frames, lively_points(frames, LABELLING.points))
