"""A thread that tracks whatever segments are unfinished in one direction."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from threading import Condition

import numpy as np

from counterflow.media.video import Video
from counterflow.tracking.model import MotionModel
from counterflow.tracking.segments import Segments
from counterflow.tracking.sweep import Sweep
from counterflow.utils.errors import InputError
from counterflow.viewer.segment_cache import Segment, SegmentCache


class Worker:
    """The newest segments go first, so a click shows its track at once.

    When they catch up with older ones, the two go on together, and each frame is encoded once for both.
    """

    def __init__(self, model: MotionModel, video: Video, cache: SegmentCache, direction: int) -> None:
        self.model, self.video, self.cache, self.direction = model, video, cache, direction
        self.sweeps: list[Sweep] = []
        self.taken: dict[int, Segment] = {}

    def work(self, lock: Condition, is_interrupted: Callable[[], bool]) -> None:
        """Track until the newest sweep ends or meets another, or until something changes."""
        with lock:
            self._schedule()
        if not self.sweeps or is_interrupted():
            return
        sweep = self.sweeps[-1]
        with closing(sweep.run(self._frames(sweep))) as steps:
            for frame, keys, found in steps:
                with lock:
                    segments = [self.taken[key] for key in keys.tolist()]
                    self.cache.record(segments, frame, found)
                    if done := [segment.key for segment in segments if segment.known >= segment.needed]:
                        sweep.keep(np.setdiff1d(list(self.taken), done))
                    met = [other for other in self.sweeps[:-1] if other.frame == frame]
                    if met or sweep.finished or is_interrupted():
                        break
            else:
                raise InputError(f"{self.video.name} ends before the frames that it lists")
        for other in met:
            sweep.absorb(other)
            self.sweeps.remove(other)

    def _schedule(self) -> None:
        wanted = {segment.key: segment for segment in self.cache.unfinished() if segment.direction == self.direction}
        for sweep in self.sweeps:
            sweep.keep(np.array(list(wanted)))
        self.sweeps, self.taken = [sweep for sweep in self.sweeps if not sweep.finished], wanted
        busy = {
            key for sweep in self.sweeps for segments in (sweep.active, sweep.pending) for key in segments.key.tolist()
        }
        if new := [segment for key, segment in wanted.items() if key not in busy]:
            anchors, keys = np.array([segment.anchor for segment in new]), np.array([segment.key for segment in new])
            self.sweeps.append(
                Sweep(self.model, Segments(keys, anchors[:, 0].astype(int), np.full(len(new), -1), anchors[:, 1:]))
            )

    def _frames(self, sweep: Sweep) -> Iterator[tuple[int, np.ndarray]]:
        if sweep.frame is not None and len(sweep.active.key):
            first = sweep.frame + self.direction
        else:
            first = int(sweep.pending.start[(self.direction * sweep.pending.start).argmin()])
        pictures = (
            (frame.rgb for frame in self.video.frames(first)) if self.direction > 0 else self.video.backwards(first)
        )
        return zip(count(first, self.direction), pictures, strict=False)
