"""Unlabelled videos, cut into short shots of one size that are read on demand."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from counterflow.data.config import VideoConfig
from counterflow.media.sources import open_video
from counterflow.media.video import Video
from counterflow.media.writer import DEFAULT_FPS
from counterflow.utils.errors import InputError
from counterflow.utils.progress import log, skipping


class Shot(NamedTuple):
    video: Video
    frames: range

    @property
    def fps(self) -> float:
        return (self.video.fps or DEFAULT_FPS) / self.frames.step


class VideoDataset:
    """The shots of `paths`. A file that cannot be read is named and skipped."""

    def __init__(
        self,
        paths: Iterable[Path],
        config: VideoConfig,
        shot_frames: int,
        frame_step: int = 1,
        hold_out_every: int = 10,
    ) -> None:
        self.config, self.shot_frames, self.frame_step = config, shot_frames, frame_step
        self.shots: list[Shot] = []
        for path in paths:
            with skipping(path):
                self.shots += self._cut(open_video(path, channel=config.channel, slice=config.slice))
        if not self.shots:
            raise InputError("found no video that can be learned from")
        if len(self.shots) == 1:  # one must be held out
            video, frames = self.shots[0]
            if len(frames) < 4:
                raise InputError(f"{video.name} is too short to learn from: it has {len(frames)} frames to use")
            self.shots = [Shot(video, frames[: len(frames) // 2]), Shot(video, frames[len(frames) // 2 :])]
        self.val_shots = self.shots[1::hold_out_every]
        self.train_shots = [shot for number, shot in enumerate(self.shots) if number % hold_out_every != 1]
        sides = np.median([sorted([shot.video.height, shot.video.width]) for shot in self.shots], 0)
        height, width = (sides * min(1, math.sqrt(config.frame_area / sides.prod()))).round().astype(int).tolist()
        self.size = height, width

    def read(self, shot: Shot) -> np.ndarray:
        """uint8 [T,H,W,3]. Portrait frames are rotated to landscape, and all are cropped to fit."""
        frames = islice(shot.video.frames(shot.frames[0], shot.frames.step), len(shot.frames))
        return np.stack([_fit(frame.rgb, *self.size) for frame in frames])

    def read_each(self, shots: Sequence[Shot]) -> Iterator[tuple[Shot, np.ndarray]]:
        """Those of `shots` that can be read, with their frames. The others are named and skipped."""
        failed = 0
        for shot in shots:
            try:
                frames = self.read(shot)
            except InputError as error:
                log.warning("skipping frames %d to %d: %s", shot.frames[0], shot.frames[-1], error)
                failed += 1
            else:
                yield shot, frames
        if shots and failed == len(shots):
            raise InputError(f"none of {failed} shots could be read")

    def fingerprint(self) -> int:
        layout = [(Path(shot.video.name).stem, shot.frames) for shot in self.shots]
        selection = [self.config.channel, self.config.slice] if self.config.channel or self.config.slice else []
        return zlib.crc32(ascii([self.size, layout, *selection]).encode())

    def _cut(self, video: Video) -> Sequence[Shot]:
        frames = range(0, video.count_frames(), self.frame_step)
        if len(frames) < 2:
            raise InputError(f"it has fewer than {self.frame_step + 1} frames")
        count = math.ceil(len(frames) / self.shot_frames)
        cuts = [len(frames) * part // count for part in range(count + 1)]
        return [Shot(video, frames[start:stop]) for start, stop in pairwise(cuts) if stop - start > 1]


def _fit(rgb: np.ndarray, height: int, width: int) -> np.ndarray:
    if rgb.shape[0] > rgb.shape[1]:
        rgb = np.rot90(rgb)
    if rgb.shape[:2] == (height, width):
        return rgb
    return np.asarray(ImageOps.fit(Image.fromarray(rgb), (width, height)))
