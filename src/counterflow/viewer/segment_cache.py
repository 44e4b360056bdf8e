"""Every segment that has been tracked. A segment depends on its anchor alone, so edits and undo reuse all they can."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count, pairwise

import numpy as np

from counterflow.tracking.segments import stitch
from counterflow.tracks.results import Matches
from counterflow.viewer.document import Anchor, Point
from counterflow.viewer.store import Store

SAVE_SECONDS = 1.0
_keys = count()


@dataclass(eq=False)
class Segment:
    """Row i is i frames from the anchor, and holds x, y, visibility and error."""

    name: str  # in the store
    anchor: Anchor
    direction: int
    rows: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.float32))
    known: int = 0  # rows
    needed: int = 0
    key: int = field(default_factory=lambda: next(_keys))

    def write(self, first: int, rows: np.ndarray) -> None:
        if first + len(rows) > len(self.rows):
            self.rows = np.resize(self.rows, (max(first + len(rows), min(2 * len(self.rows), self.needed)), 4))
        self.rows[first : first + len(rows)], self.known = rows, max(self.known, first + len(rows))

    def along(self, first: int, stop: int) -> Matches:
        """For the frames from `first` to just before `stop`. Those not yet reached are blank."""
        steps, found = (np.arange(first, stop) - self.anchor[0]) * self.direction, Matches.blank(stop - first)
        reached = steps < self.known
        rows = self.rows[steps[reached]]
        found.put(reached, Matches(rows[:, :2], rows[:, 2] > 0, rows[:, 3]))
        return found


class SegmentCache:
    def __init__(self, store: Store, model: str, length: int, diagonal: float) -> None:
        self.store, self.model, self.length, self.diagonal = store, model, length, diagonal
        self.segments: dict[tuple[Anchor, int], Segment] = {}
        self._stitched: dict[tuple[Segment, Segment], tuple[tuple[int, int], Matches]] = {}
        self._unsaved: dict[Segment, tuple[int, int]] = {}
        self._saved_at = time.monotonic()

    def plan(self, points: Iterable[Point]) -> None:
        """Hold the segments that these points need, and no others."""
        self.save()
        old, self.segments, self._stitched = self.segments, {}, {}
        for segment in old.values():
            segment.needed = 0
        for point in points:
            frames = [0, *(anchor[0] for anchor in point.anchors), self.length - 1]
            for place, anchor in enumerate(point.anchors, 1):
                for key in ((anchor, 1), (anchor, -1)):
                    segment = self.segments[key] = self.segments.get(key) or old.get(key) or self._load(*key)
                    segment.needed = max(segment.needed, abs(frames[place + segment.direction] - anchor[0]) + 1)

    def unfinished(self) -> list[Segment]:
        return [segment for segment in self.segments.values() if segment.known < segment.needed]

    def record(self, segments: Iterable[Segment], frame: int, found: Matches) -> None:
        for segment, row in zip(segments, np.column_stack([found.xy, found.visible, found.error]), strict=True):
            segment.write(step := abs(frame - segment.anchor[0]), row[None])
            first, stop = self._unsaved.get(segment, (step, step))
            self._unsaved[segment] = min(first, step), max(stop, step + 1)
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        spans = self._unsaved.items()
        self.store.add_pieces(
            [(segment.name, a, segment.rows[a:b].astype("<f4").tobytes()) for segment, (a, b) in spans]
        )
        self._unsaved, self._saved_at = {}, time.monotonic()

    def track(self, point: Point, first: int, stop: int) -> Matches:
        """The point's track so far, from the frame `first` to just before `stop`."""
        found = Matches.blank(stop - first)
        for before, after in pairwise([None, *point.anchors, None]):
            low, high = max(first, before[0] if before else 0), min(stop, after[0] if after else self.length)
            if low >= high:
                continue
            if before and after:
                part = self._stitch(before, after).at(slice(low - before[0], high - before[0]))
            else:
                part = self.segments[(before, 1) if before else (after or point.anchors[0], -1)].along(low, high)
            found.put(slice(low - first, high - first), part)
        return found

    def _stitch(self, before: Anchor, after: Anchor) -> Matches:
        segments = self.segments[before, 1], self.segments[after, -1]
        known = segments[0].known, segments[1].known
        if segments not in self._stitched or self._stitched[segments][0] != known:
            forward, backward = (segment.along(before[0], after[0] + 1) for segment in segments)
            self._stitched[segments] = known, stitch(forward, backward, np.array(after[1:], np.float32), self.diagonal)
        return self._stitched[segments][1]

    def _load(self, anchor: Anchor, direction: int) -> Segment:
        segment = Segment(ascii((self.model, *anchor, direction)), anchor, direction, needed=self.length)
        segment.write(0, np.array([[*anchor[1:], 1, 0]]))
        for first, rows in self.store.pieces(segment.name):
            segment.write(first, np.frombuffer(rows, "<f4").reshape(-1, 4))
        segment.needed = 0
        return segment
