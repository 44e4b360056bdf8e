"""A teacher's tracks through one shot, and the folder that keeps them."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from counterflow.training.checkpoint import load_checkpoint, save_checkpoint

HIDDEN_SLACK = 16.0  # of the place of a point that the teacher could not see
USABLE_SLACK = 8.0  # a place that is less sure than this teaches nothing


class ShotLabels(NamedTuple):
    xy: Tensor  # [T,N,2]
    visible: Tensor  # [T,N]
    slack: Tensor  # [T,N] pixels by which a position may be wrong; infinite where nothing is known


class LabelCache:
    """Files are named after the shot's pixels and the `teacher`, so no change of either can leave stale labels."""

    def __init__(self, folder: Path, teacher: str) -> None:
        self.folder, self.teacher = folder, teacher

    def path(self, frames: np.ndarray) -> Path:
        digest = hashlib.blake2b(f"{self.teacher}{frames.shape}".encode(), digest_size=12)
        digest.update(frames[:, ::8, ::8].tobytes())
        return self.folder / f"{digest.hexdigest()}.safetensors"

    def save(self, frames: np.ndarray, labels: ShotLabels) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        save_checkpoint(self.path(frames), labels._asdict(), teacher=self.teacher)

    def load(self, frames: np.ndarray) -> ShotLabels:
        return ShotLabels(**load_checkpoint(self.path(frames))[0])
