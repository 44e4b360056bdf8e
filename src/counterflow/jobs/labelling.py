"""Pseudo-labels: any motion model's tracks through unlabelled video, filtered by forward-backward consistency."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.catalog import METHODS, load_model
from counterflow.console.show import progress_bar
from counterflow.data.labels import OCCLUDED_TOLERANCE, LabelCache, TrackLabels
from counterflow.data.training_data import TrainingData, read_photos
from counterflow.data.video_dataset import VideoDataset
from counterflow.jobs.distill_spec import DistillRun
from counterflow.layers.sampling import is_inside
from counterflow.media.folders import find_media
from counterflow.methods.spec import fingerprint
from counterflow.synth.dice import Dice
from counterflow.tracking.clip import track_frames
from counterflow.tracking.model import MotionModel
from counterflow.training.distributed import barrier
from counterflow.utils.progress import reporting
from counterflow.utils.torchrun import ranks

MIN_TOLERANCE = 0.3
HIDDEN_FRAMES = 6  # for which a point that never comes back is known to be hidden
CELL = 4  # points are drawn from cells of this many pixels


def label_videos(paths: Sequence[Path], run: DistillRun) -> TrainingData:
    """The videos with the teacher's labels, of which those that the cache lacks are made. Ranks share the shots."""
    photos, teacher = read_photos(run.photos) if run.photos else None, load_model(run.teacher, run.device)
    given, (length, step, count) = run.labelling, (2, 5, 32) if teacher.costly_points else (32, 1, 256)
    plan = given.shot_frames or length, given.frame_step or step, given.points or count, given.tolerance
    shot_frames, frame_step, points, tolerance = plan
    videos = VideoDataset(find_media(paths, frame_folders=True).videos, run.videos, shot_frames, frame_step)
    cache = LabelCache(run.labels or run.out / "labels", f"{fingerprint(run.teacher, METHODS)} {plan}")
    shots = videos.shots[ranks().rank :: ranks().world_size]
    with progress_bar("Labelling") as progress:
        for _, frames in reporting(videos.read_each(shots), len(shots), progress):
            if not cache.path(frames).exists():
                cache.save(frames, label_shot(teacher, frames, points, tolerance))
    barrier()
    return TrainingData(photos, videos, cache)


def label_shot(teacher: MotionModel, frames: np.ndarray, points: int, max_error: float) -> TrackLabels:
    """Track points of the first frame until they were last seen, and then back. Keep the cycle-consistent ones."""
    start = sample_salient_points(frames, points)
    xy, visible = track_frames(teacher, frames, torch.zeros(len(start)), start)
    time = torch.arange(len(frames))[:, None]
    last_seen = (visible * time).amax(0)
    end = xy[last_seen, torch.arange(len(start))]
    backward = track_frames(teacher, frames[::-1], len(frames) - 1 - last_seen, end)
    back_xy, back_visible = (part.flip(0) for part in backward)

    cycle_error = (xy - back_xy).norm(dim=-1)
    consistent = visible & back_visible & (cycle_error < max_error)
    hidden = ~visible & ~back_visible & (time <= last_seen + HIDDEN_FRAMES)
    tolerance = torch.where(consistent, MIN_TOLERANCE + cycle_error.maximum(cycle_error[0]) / 2, torch.inf)
    tolerance[hidden] = OCCLUDED_TOLERANCE
    tolerance[~is_inside(xy, *frames.shape[1:3])] = torch.inf  # training scenes mirror the picture there
    return TrackLabels(*(part[:, consistent[0]] for part in (xy, visible, tolerance)))


def sample_salient_points(frames: np.ndarray, count: int) -> Tensor:
    """Random points [N,2] of the first frame, more of them where it has detail and where it changes."""
    grey = torch.tensor(frames[[0, min(3, len(frames) - 1)], :, :, 1]).float()
    first, later = F.avg_pool2d(grey, CELL)
    detail = (F.avg_pool2d(grey[:1].square(), CELL)[0] - first.square()).clamp(min=0).sqrt()
    change = F.avg_pool2d((first - later).abs().clamp(max=25)[None], 5, 1, 2)[0]
    weights = (detail.clamp(max=10) + 0.5) * (change + 1)
    rng = Dice(0)
    cell = rng.choose(weights.flatten(), min(count, weights.numel()))
    corner = torch.stack([cell % weights.shape[1], cell // weights.shape[1]], -1) * CELL
    return corner + rng.uniform(0, CELL - 1, len(cell), 2)
