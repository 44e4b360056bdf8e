"""All that a recipe trains on: photographs and outlines for pseudo-motion, and real video."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from counterflow.data.config import VideoConfig
from counterflow.data.frame_buffer import FrameBuffer, load_frame_buffer, shard_shots
from counterflow.data.labels import LabelCache
from counterflow.data.video_dataset import Shot, VideoDataset
from counterflow.media.folders import find_media
from counterflow.media.images import PHOTO_SIDE, load_photos
from counterflow.synth.dice import Dice
from counterflow.synth.shapes import random_shapes
from counterflow.utils.errors import InputError
from counterflow.utils.torchrun import ranks

MAX_STILLS = 256  # video frames that serve as photographs too
SHOT_FRAMES = 128


class DataSplit(NamedTuple):
    photos: Tensor  # uint8 [*,3,S,S]
    shapes: Tensor
    videos: FrameBuffer | None
    noise_std: float | None


class TrainingData:
    """One photograph in twenty is held out, like the dataset's validation shots. Either source may be missing.

    With the videos' `noise_std`, scenes get that noise in place of random colour augmentation.
    """

    def __init__(
        self,
        photos: Tensor | None,
        videos: VideoDataset | None,
        labels: LabelCache | None = None,
        noise_std: float | None = None,
    ) -> None:
        # Noise that stays in a still would be texture to track, so noisy stills are shrunk.
        side = round(PHOTO_SIDE / min(2, max(1, (noise_std or 0) / 1.5)))
        self.photos = torch.empty(0, 3, side, side, dtype=torch.uint8) if photos is None else photos
        self.videos, self.labels, self.noise_std = videos, labels, noise_std
        self._num_val = max(1, len(self.photos) // 20)
        self._shards = shard_shots(videos, videos.train_shots) if videos else [[]]
        self._train: dict[int, DataSplit] = {}
        self._val: DataSplit | None = None

    @classmethod
    def read(cls, paths: Sequence[Path], config: VideoConfig = VideoConfig(), needs_video: bool = False) -> Self:
        if not paths:
            raise InputError("name a folder of videos or photographs")
        photos, videos = find_media(paths)
        if not videos and (needs_video or not photos):
            wanted = "videos" if photos else "videos or photographs"
            raise InputError(f"found no {wanted} in {', '.join(map(str, paths))}")
        stills = torch.from_numpy(load_photos(photos, "the data")) if len(photos) > 1 or not videos else None
        try:
            return cls(stills, VideoDataset(videos, config, SHOT_FRAMES))
        except InputError:
            if stills is None or needs_video:
                raise
            return cls(stills, None)

    @property
    def origin(self) -> dict[str, Any]:
        return {
            "photographs": zlib.crc32(self.photos.numpy().tobytes()),
            "videos": self.videos.fingerprint() if self.videos else None,
            "teacher": self.labels.teacher if self.labels else None,
        }

    def train_split(self, step: int, shapes: int, device: torch.device) -> DataSplit:
        turn = step // self.videos.config.turn_steps if self.videos else 0
        shard = (turn * ranks().world_size + ranks().rank) % len(self._shards)
        if shard not in self._train:
            self._train.clear()  # first, so that two shards are never held at once
            self._train[shard] = self._load(self.photos[self._num_val :], self._shards[shard], shapes, device)
        return self._train[shard]

    def val_split(self, shapes: int, device: torch.device) -> DataSplit:
        if self._val is None:
            shots = shard_shots(self.videos, self.videos.val_shots)[0] if self.videos else []
            self._val = self._load(self.photos[: self._num_val], shots, shapes, device)
        return self._val

    def _load(self, photos: Tensor, shots: Sequence[Shot], shapes: int, device: torch.device) -> DataSplit:
        photos, buffer, rng = photos.to(device), None, Dice(0, device)
        if self.videos:
            buffer = load_frame_buffer(self.videos, shots, self.labels, device)
            photos = torch.cat([photos, buffer.stills(photos.shape[-1], min(MAX_STILLS, 4 * len(shots)))])
        outlines = [random_shapes(rng, 32) for _ in range(shapes // 32)]
        return DataSplit(photos, torch.cat(outlines or [photos.new_zeros(0)]), buffer, self.noise_std)


def read_test_split(paths: Sequence[Path], side: int, device: torch.device) -> DataSplit:
    """All of `paths` that fits in memory, to score a model with inputs of `side` that never trained on them."""
    data = TrainingData.read(paths, VideoConfig(frame_area=6 * side**2, memory_gb=2))
    shots = shard_shots(data.videos, data.videos.shots)[0] if data.videos else []
    return data._load(data.photos, shots, 256, device)


def read_photos(*paths: Path) -> Tensor:
    return torch.from_numpy(load_photos(find_media(paths).images, ", ".join(map(str, paths)) or "the data"))
