"""Labelled tracks, and the folder that caches a teacher's."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from counterflow.utils.tensor_files import load_tensors, save_tensors

OCCLUDED_TOLERANCE = 16.0  # of the position of a point that the teacher could not see
MAX_TOLERANCE = 8.0  # a looser label gives no position loss
STORED_KEYS = ("xy", "visible", "slack")  # the last holds the tolerance


class TrackLabels(NamedTuple):
    xy: Tensor  # [...,T,N,2]
    visible: Tensor  # [...,T,N]
    tolerance: Tensor  # [...,T,N] pixels by which a position may be wrong: 0 if exact, infinite if unknown

    def at(self, index: Any) -> "TrackLabels":
        return TrackLabels(*(part[index] for part in self))


class LabelCache:
    """Files are named after the shot's pixels and the `teacher`, so no change of either can leave stale labels."""

    def __init__(self, folder: Path, teacher: str) -> None:
        self.folder, self.teacher = folder, teacher

    def path(self, frames: np.ndarray) -> Path:
        digest = hashlib.blake2b(f"{self.teacher}{frames.shape}".encode(), digest_size=12)
        digest.update(frames[:, ::8, ::8].tobytes())
        return self.folder / f"{digest.hexdigest()}.safetensors"

    def save(self, frames: np.ndarray, labels: TrackLabels) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        save_tensors(self.path(frames), dict(zip(STORED_KEYS, labels, strict=True)), teacher=self.teacher)

    def load(self, frames: np.ndarray) -> TrackLabels:
        return TrackLabels(*map(load_tensors(self.path(frames))[0].__getitem__, STORED_KEYS))
