"""A thread that tracks whatever legs are unfinished in one direction."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from threading import Condition

import numpy as np

from counterflow.media.video import Video
from counterflow.tracking.model import MotionModel
from counterflow.tracking.segments import Legs
from counterflow.tracking.sweep import Sweep
from counterflow.utils.errors import InputError
from counterflow.viewer.segment_cache import Ledger, Leg


class Lane:
    """The newest legs go first, so a click shows its track at once.

    When they catch up with older ones, the two go on together, and each frame is encoded once for both.
    """

    def __init__(self, model: MotionModel, video: Video, ledger: Ledger, direction: int) -> None:
        self.model, self.video, self.ledger, self.direction = model, video, ledger, direction
        self.sweeps: list[Sweep] = []
        self.taken: dict[int, Leg] = {}

    def work(self, lock: Condition, is_interrupted: Callable[[], bool]) -> None:
        """Track until the newest sweep ends or meets another, or until something changes."""
        with lock:
            self._take_up()
        if not self.sweeps or is_interrupted():
            return
        sweep = self.sweeps[-1]
        with closing(sweep.run(self._frames(sweep))) as steps:
            for frame, keys, found in steps:
                with lock:
                    legs = [self.taken[key] for key in keys.tolist()]
                    self.ledger.record(legs, frame, found)
                    if done := [leg.key for leg in legs if leg.known >= leg.needed]:
                        sweep.keep(np.setdiff1d(list(self.taken), done))
                    met = [other for other in self.sweeps[:-1] if other.frame == frame]
                    if met or sweep.finished or is_interrupted():
                        break
            else:
                raise InputError(f"{self.video.name} ends before the frames that it lists")
        for other in met:
            sweep.absorb(other)
            self.sweeps.remove(other)

    def _take_up(self) -> None:
        wanted = {leg.key: leg for leg in self.ledger.unfinished() if leg.direction == self.direction}
        for sweep in self.sweeps:
            sweep.keep(np.array(list(wanted)))
        self.sweeps, self.taken = [sweep for sweep in self.sweeps if not sweep.finished], wanted
        busy = {key for sweep in self.sweeps for legs in (sweep.held, sweep.waiting) for key in legs.key.tolist()}
        if new := [leg for key, leg in wanted.items() if key not in busy]:
            anchors, keys = np.array([leg.anchor for leg in new]), np.array([leg.key for leg in new])
            self.sweeps.append(
                Sweep(self.model, Legs(keys, anchors[:, 0].astype(int), np.full(len(new), -1), anchors[:, 1:]))
            )

    def _frames(self, sweep: Sweep) -> Iterator[tuple[int, np.ndarray]]:
        if sweep.frame is not None and len(sweep.held.key):
            first = sweep.frame + self.direction
        else:
            first = int(sweep.waiting.start[(self.direction * sweep.waiting.start).argmin()])
        pictures = (
            (frame.rgb for frame in self.video.frames(first)) if self.direction > 0 else self.video.backwards(first)
        )
        return zip(count(first, self.direction), pictures, strict=False)
