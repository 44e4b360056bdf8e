"""Clips that are each hard in one way, with exact tracks, so that every weakness has a score of its own."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.data.training_data import read_photos
from counterflow.evaluation.datasets import LabelledClip
from counterflow.evaluation.metrics import summarise
from counterflow.evaluation.protocols import score_clip
from counterflow.synth.dice import Dice
from counterflow.synth.example import procedural_textures
from counterflow.synth.rigid import RigidScenes, Velocities
from counterflow.synth.shapes import random_shapes
from counterflow.tracking.model import MotionModel
from counterflow.tracks.picking import grid
from counterflow.utils.progress import Progress, reporting

FRAMES, SIDE, POINTS_A_SIDE = 20, 256, 7


class Case(NamedTuple):
    pan: float = 1.5  # pixels a frame
    rotation: float = 0.0  # radians, over the clip
    zoom: float = 0.0  # log magnification, over the clip
    object: float = 0.0  # pixels a frame at which a cut-out crosses, if one does
    contrast: float = 1.0
    noise: float = 1.0  # grey levels
    period: int | None = None  # of a pattern that repeats, in the photograph's pixels


CASES = {
    "slow pan": Case(),
    "fast pan, 12 px a frame": Case(pan=12),
    "half a turn": Case(rotation=torch.pi),
    "zoom by 4": Case(zoom=1.386),
    "crossed by a thing": Case(object=9),
    "plain surface": Case(contrast=0.04),
    "dim and noisy": Case(contrast=0.25, noise=4),
    "repeating pattern": Case(pan=6, period=10),
}


def score_hard_cases(
    models: Mapping[str, MotionModel], photos: Path | None, count: int, progress: Progress | None = None
) -> dict[str, dict[str, float]]:
    """Each model's First AJ on `count` clips of each case."""
    pictures = read_photos(photos) if photos else procedural_textures(Dice(0), 8, 2 * SIDE)
    columns: dict[str, dict[str, float]] = {name: {} for name in models}
    for title, case in reporting(CASES.items(), len(CASES), progress):
        clips = list(hard_clips(case, pictures, count))
        for name, model in models.items():
            columns[name][title] = summarise([score_clip(model, clip, "first") for clip in clips])["AJ"]
    return columns


def hard_clips(case: Case, photos: Tensor, count: int) -> Iterator[LabelledClip]:
    if case.period:
        cells = torch.arange(photos.shape[-1]) % case.period + photos.shape[-1] // 2
        photos = photos[:, :, cells[:, None], cells]
    for seed in range(count):
        rng = Dice(seed)
        camera = torch.cat([rng.direction() * case.pan / SIDE, torch.tensor([case.zoom, case.rotation]) / (FRAMES - 1)])
        velocities = Velocities(camera[None], rng.direction(1) * case.object / SIDE)
        present = torch.tensor([case.object > 0])
        scene = RigidScenes(rng, photos, random_shapes(rng, 8), velocities, present, FRAMES, SIDE)
        frames = (scene.render_clean()[0] - 128.0) * case.contrast + 128
        frames += case.noise * rng.normal(FRAMES, SIDE, SIDE, 1)
        query = torch.tensor(grid(POINTS_A_SIDE, SIDE, SIDE)).float()[None]
        xy, visible, _ = scene.trace(query, torch.zeros(query.shape[:2], dtype=torch.long))
        points, everywhere = (xy[0].transpose(0, 1) + 0.5) / SIDE, torch.ones(FRAMES, dtype=torch.bool)
        pictures = list(frames.round().clamp(0, 255).byte().numpy())
        yield LabelledClip(str(seed), pictures, points.numpy(), ~visible[0].T.numpy(), everywhere.numpy())
