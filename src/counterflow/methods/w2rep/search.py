"""Vectors for every segment of a video, and finding the segments that are like a query."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.feature_cache import cached_tensor, digest
from counterflow.drawing.sheets import Panel
from counterflow.media.folders import open_each
from counterflow.media.sources import open_video
from counterflow.media.video import Video
from counterflow.media.windows import filled, frames_in, in_groups, pick_frames
from counterflow.methods.w2rep.config import Readout
from counterflow.methods.w2rep.network import W2RepNetwork
from counterflow.utils.errors import InputError
from counterflow.utils.files import file_identity
from counterflow.utils.limits import MIN_SIDE

STRIP_FRAMES = 4


class Segment(NamedTuple):
    first: int  # frame numbers
    last: int
    time: float  # of the first
    vector: Tensor


class Hit(NamedTuple):
    path: Path
    similarity: float
    segment: Segment


@torch.no_grad()
def embed(network: W2RepNetwork, video: Video, readout: Readout) -> Iterator[Segment]:
    """The video cut into clips like those of training, end to end. An image is a clip that stands still."""
    config, step = network.config, frames_in(video, network.config.frame_seconds)
    for number, frames in enumerate(in_groups(video.frames(0, step, (config.side, config.side)), config.frames)):
        clip = torch.tensor(filled([frame.rgb for frame in frames], config.frames), device=network.device)
        first = number * step * config.frames
        yield Segment(
            first, first + step * (len(frames) - 1), frames[0].time, network.pooled(clip[None], readout)[0].cpu()
        )


def search(network: W2RepNetwork, query: Video, paths: Iterable[Path], readout: Readout, count: int) -> list[Hit]:
    """The best segment of each of the `count` videos that are most like `query`. Their vectors are cached on disk."""
    model = digest(*network.target.parameters()), network.config, readout

    def indexed(video: Video) -> Tensor:
        segments = embed(network, video, readout)
        return torch.stack([torch.cat([torch.tensor(segment[:3]), segment.vector]) for segment in segments])

    def cached(video: Video) -> Tensor:
        return cached_tensor((model, file_identity(video.files)), lambda: indexed(video))

    others = (path for path in paths if not any(path.samefile(file) for file in query.files))
    wanted, index = indexed(query)[:, 3:].mean(0), dict(open_each(others, cached))
    if not index:
        raise InputError("found no other video or image to search")
    # All vectors share a large part with that of a blank clip, which would make every cosine nearly 1.
    blank = next(embed(network, open_video(np.full((1, MIN_SIDE, MIN_SIDE), 115, np.uint8)), readout)).vector
    hits = []
    for path, rows in index.items():
        similarity, best = F.cosine_similarity(rows[:, 3:] - blank, wanted - blank).max(0)
        first, last, time = rows[best, :3].tolist()
        hits.append(Hit(path, similarity.item(), Segment(int(first), int(last), time, rows[best, 3:])))
    return sorted(hits, key=lambda hit: -hit.similarity)[:count]


def strips(query: Video, hits: list[Hit]) -> list[list[Panel]]:
    def strip(caption: str, video: Video, first: int, last: int) -> list[Panel]:
        numbers = torch.linspace(first, last, STRIP_FRAMES).round().long().tolist()
        return [Panel(caption, np.hstack(list(pick_frames(video, numbers, video.size_within(256)))))]

    rows = [strip(f"Query: {Path(query.name).name}", query, 0, query.count_frames() - 1)]
    for path, similarity, (first, last, time, _) in hits:
        rows.append(strip(f"{similarity:.2f}  {path.name}, from {time:.1f} s", open_video(path), first, last))
    return rows
