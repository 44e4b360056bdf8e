"""A shard of a video dataset, decoded into tensors on the training device."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from counterflow.data.labels import LabelCache, TrackLabels
from counterflow.data.video_dataset import Shot, VideoDataset
from counterflow.devices import vector
from counterflow.synth.dice import Dice


class FrameBuffer(NamedTuple):
    """S shots, end to end."""

    frames: Tensor  # uint8 [F,H,W,3]
    first: Tensor  # [S]
    length: Tensor  # [S]
    fps: Tensor  # [S]
    labels: TrackLabels | None  # along the same F frames

    def frame_at(self, shot: Tensor, time: Tensor) -> Tensor:
        """The frames at `time` [B,T] in each `shot` [B]. Time is reflected at a shot's ends."""
        last = self.length[shot, None] - 1
        return self.first[shot, None] + last - (time % (2 * last) - last).abs()

    def random_clips(self, rng: Dice, count: int, frames: int, seconds: float, side: int, crop: bool) -> Tensor:
        """uint8 [count,frames,side,side,3], `seconds` apart, or less in a short shot, whose last frame may repeat.

        With `crop`, each shows 60% to 100% of the picture's area, and half are mirrored.
        """
        shot = rng.index(len(self.first), count)
        last = self.length[shot] - 1
        stride = (seconds * self.fps[shot]).round().long().minimum(last // (frames - 1)).clamp(min=1)
        start = (rng.uniform(0, 1, count) * (last + 1 - stride * (frames - 1)).clamp(min=1)).long()
        time = start[:, None] + stride[:, None] * torch.arange(frames, device=rng.device)
        pictures = self.frames[self.first[shot, None] + time.minimum(last[:, None])]
        pictures = pictures.flatten(0, 1).permute(0, 3, 1, 2).float()
        pictures = F.interpolate(pictures, round(side * (1.25 if crop else 1)), mode="bilinear", antialias=True)
        pictures = rearrange(pictures, "(b t) c h w -> b (t c) h w", t=frames)
        if crop:
            stretch = rng.log_uniform(3 / 4, 4 / 3, count, 1) ** vector(0.5, -0.5, device=rng.device)
            extent = (rng.uniform(0.6, 1, count, 1).sqrt() * stretch).clamp(max=1)
            centre = (1 - extent) * rng.uniform(-1, 1, count, 2)
            extent[:, 0] *= 1 - 2 * rng.index(2, count)
            pose = torch.cat([extent.diag_embed(), centre[..., None]], -1)
            grid = F.affine_grid(pose, [count, 1, side, side], align_corners=False)
            pictures = F.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
        return rearrange(pictures, "b (t c) h w -> b t h w c", c=3).round().byte()

    def stills(self, side: int, count: int) -> Tensor:
        """Squares [count,3,side,side] cut from frames all along the buffer."""
        height, width = self.frames.shape[1:3]
        lefts = Dice(0).index(width - height + 1, count).tolist()
        times = torch.linspace(0, len(self.frames) - 1, count).long().tolist()
        squares = torch.stack([self.frames[t, :, x : x + height] for t, x in zip(times, lefts, strict=True)])
        return F.interpolate(squares.permute(0, 3, 1, 2).float(), side, mode="bilinear", antialias=True).byte()


def shard_shots(dataset: VideoDataset, shots: Sequence[Shot]) -> list[Sequence[Shot]]:
    """Shards that fit in memory, each with shots from all over the dataset."""
    size = 3 * math.prod(dataset.size) * sum(len(shot.frames) for shot in shots)
    count = min(len(shots), math.ceil(size / (dataset.config.memory_gb * 1e9)))
    return [shots[start::count] for start in range(count)]


def load_frame_buffer(
    dataset: VideoDataset, shots: Sequence[Shot], cache: LabelCache | None, device: torch.device
) -> FrameBuffer:
    frames = torch.empty(sum(len(shot.frames) for shot in shots), *dataset.size, 3, dtype=torch.uint8, device=device)
    layout, labels, filled = [], [], 0
    for shot, pictures in dataset.read_each(shots):
        frames[filled : filled + len(pictures)] = torch.from_numpy(pictures)
        layout.append((filled, len(pictures), shot.fps))
        filled += len(pictures)
        if cache:
            labels.append(cache.load(pictures))
    first, length, fps = (torch.tensor(column, device=device) for column in zip(*layout, strict=True))
    return FrameBuffer(frames[:filled], first, length, fps, _join(labels, device) if cache else None)


def _join(labels: list[TrackLabels], device: torch.device) -> TrackLabels:
    most = max(1, *(shot.xy.shape[1] for shot in labels))

    def padded(parts: tuple[Tensor, ...], blank: float) -> Tensor:
        wide = [F.pad(part.movedim(1, -1), (0, most - part.shape[1]), value=blank).movedim(-1, 1) for part in parts]
        return torch.cat(wide).to(device)

    return TrackLabels(*map(padded, zip(*labels, strict=True), (0, False, torch.inf)))
