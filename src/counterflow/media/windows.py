"""Short runs of small frames, as networks that look at whole clips take them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from counterflow.media.video import Video
from counterflow.media.writer import DEFAULT_FPS

Item = TypeVar("Item")
WORTH_SEEKING = 150  # frames between two that are wanted


def in_groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """The last group may be smaller."""
    remaining = iter(items)
    while group := list(islice(remaining, size)):
        yield group


def frames_in(video: Video, seconds: float) -> int:
    return max(1, round(seconds * (video.fps or DEFAULT_FPS)))


def filled(pictures: list[np.ndarray], length: int) -> np.ndarray:
    """[length,H,W,3], in which the last picture repeats if there are too few."""
    return np.stack(pictures + pictures[-1:] * (length - len(pictures)))


def pick_frames(video: Video, numbers: list[int], size: tuple[int, int]) -> np.ndarray:
    """uint8 [N,H,W,3]: the frames with these rising `numbers`, which may repeat."""
    pictures, at, stream = [], -1, video.frames(0, 1, size)
    for number in numbers:
        if number - at > WORTH_SEEKING:
            at, stream = number - 1, video.frames(number, 1, size)
        while at < number:
            at, rgb = at + 1, next(stream).rgb
        pictures.append(rgb)
    return np.stack(pictures)


def spread_frames(video: Video, count: int, side: int) -> np.ndarray:
    """uint8 [count,side,side,3], evenly spaced from the first frame to the last."""
    return pick_frames(
        video, np.linspace(0, video.count_frames() - 1, count).round().astype(int).tolist(), (side, side)
    )
