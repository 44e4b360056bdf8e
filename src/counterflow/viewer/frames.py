"""Frames for the page: exact, in any order, and quick to play or step through."""

import io
import threading
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np
from PIL import Image

from counterflow.media.video import Frame, Video
from counterflow.utils.errors import InputError

KEPT_BYTES = 64_000_000
READ_ON = 12  # frames, rather than seek
STEP_BACK = 12  # frames that are kept on the way to one that was stepped back to


class Frames:
    def __init__(self, video: Video) -> None:
        self.video, self.lock, self.kept = video, threading.Lock(), OrderedDict[int, bytes]()
        self.stream: Iterator[Frame] = video.frames()
        self.upcoming, self.last_asked = 0, 0

    def jpeg(self, number: int) -> bytes:
        with self.lock:
            stepped_back, self.last_asked = number == self.last_asked - 1, number
            if number not in self.kept:
                self._read(max(0, number - STEP_BACK * stepped_back), number)
            self.kept.move_to_end(number)
            while len(self.kept) > 1 and sum(map(len, self.kept.values())) > KEPT_BYTES:
                self.kept.popitem(last=False)
            return self.kept[number]

    def _read(self, first: int, last: int) -> None:
        if not 0 <= first - self.upcoming <= READ_ON:
            self.stream, self.upcoming = self.video.frames(first), first
        while self.upcoming <= last:
            number, self.upcoming = self.upcoming, -2 * READ_ON  # after a failure, the next read must seek
            if (frame := next(self.stream, None)) is None:
                raise InputError(f"the video has no frame {last}")
            if number >= first:
                self.kept[number] = as_jpeg(frame.rgb)
            self.upcoming = number + 1


def as_jpeg(rgb: np.ndarray) -> bytes:
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()
