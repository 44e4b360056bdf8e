"""One video being worked on. Any thread may call. Nothing here waits for torch but the tracking itself."""

import hashlib
import math
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from counterflow.media.video import Video
from counterflow.tracks.points import Points, as_points, as_positions, check_inside
from counterflow.tracks.results import Matches, Tracks
from counterflow.utils.errors import InputError
from counterflow.utils.files import cache_folder, check_outputs, file_identity
from counterflow.utils.limits import MAX_VIEWED_POINTS, MAX_VIEWED_POSITIONS
from counterflow.utils.model_names import split_name
from counterflow.viewer.document import Anchor, Changes, Document, Point
from counterflow.viewer.segment_cache import SegmentCache
from counterflow.viewer.store import Store

if TYPE_CHECKING:
    from counterflow.viewer.worker import Worker

LOADING = threading.Lock()  # two threads that import torch at once can deadlock
DOUBTFUL_ERROR = 0.002  # of the picture's diagonal, and at least a pixel
SEEN, UNTRACKED, DOUBTFUL, HIDDEN = range(4)  # a timeline's bin shows the highest that it holds


def default_work_file(video: Path) -> Path:
    """Beside the video, or in the cache if its folder is read-only."""
    video = video.absolute()
    if os.access(video.parent, os.W_OK) and video.exists():
        return video.with_name(f"{video.name}.counterflow")
    cache_folder().mkdir(parents=True, exist_ok=True)
    return cache_folder() / f"{hashlib.sha256(bytes(video)).hexdigest()[:16]}.counterflow"


class Workbench:
    def __init__(self, video: Video, work: Path, model: str, device: str, selection: Mapping[str, str] = {}) -> None:
        check_outputs([work], video.files)
        self.video, self.model, self.device, self.selection = video, model, device, selection
        self.is_new = not work.exists()
        self.diagonal = math.hypot(video.width, video.height)
        self.doubtful_error = max(1, DOUBTFUL_ERROR * self.diagonal)
        size = sum(path.stat().st_size for path in video.files)
        self.store = Store(work, f"{video.width}x{video.height}, {video.expected_frames} frames, {size} bytes")
        self.document, self.lock = Document(self.store), threading.Condition()
        self.revision, self.paused, self.closed, self.failure = 0, False, False, ""
        self._workers: list[threading.Thread] = []

    @cached_property
    def cache(self) -> SegmentCache:
        """Made on first use, since counting some files' frames takes a whole pass."""
        weights = Path(split_name(self.model)[0])
        model = ascii(
            [self.model, [one[1:] for one in file_identity([weights] * weights.exists())], *self.selection.items()]
        )
        cache = SegmentCache(self.store, model, self.video.count_frames(), self.diagonal)
        cache.plan(self.document.points.values())
        return cache

    def add(self, frame: int, places: Sequence[Sequence[float]], name: str = "") -> list[int]:
        """New points, named `name` and numbered if there are several or if it is taken."""
        with self.lock:
            names = self.document.free_names(name or "point")
            if name and len(places) == 1 and all(point.name != name for point in self.document.points.values()):
                names = iter([name])
            points = (Point(next(names), (self._anchor(frame, xy),)) for xy in places)
            self._apply(changes := dict(zip(self.document.free_ids(), points, strict=False)))
            return list(changes)

    def add_points(self, points: Points) -> None:
        with self.lock:
            anchors, taken = {name: list[Anchor]() for name in points.names}, self.document.points.values()
            for point, frame, xy in zip(*(part.tolist() for part in points.anchors), strict=True):
                anchors[points.names[point]].append(self._anchor(frame, xy))
            for there in taken:
                anchors.pop(there.name, None)
            new = (Point(name, tuple(pinned)) for name, pinned in anchors.items())
            self._apply(dict(zip(self.document.free_ids(), new, strict=False)))

    def pin(self, id: int, frame: int, xy: Sequence[float] | None) -> None:
        """Make a point's track pass through `xy` on `frame`, or take that correction away."""
        with self.lock:
            point = self.document.point(id)
            anchors = [anchor for anchor in point.anchors if anchor[0] != frame] + (
                [self._anchor(frame, xy)] if xy else []
            )
            if not anchors:
                raise InputError("that is the point's only anchor: delete the point instead")
            self._apply({id: point._replace(anchors=tuple(sorted(anchors)))})

    def rename(self, id: int, name: str) -> None:
        with self.lock:
            self._apply({id: self.document.point(id)._replace(name=name.strip())})

    def remove(self, ids: Sequence[int]) -> None:
        with self.lock:
            self._apply(dict.fromkeys(ids))

    def travel(self, steps: int) -> None:
        with self.lock:
            self.document.travel(steps)
            self._replan()

    def pause(self, paused: bool) -> None:
        with self.lock:
            self.paused, self.failure = paused, ""
            self.cache.save()
            self.lock.notify_all()

    def status(self, known_revision: int = -1) -> dict[str, Any]:
        """Points are left out if the caller has them already. The first call starts the tracking threads."""
        with self.lock:
            segments, document = self.cache.segments.values(), self.document
            if not self._workers:
                self._workers = [threading.Thread(target=self._run_worker, args=(way,), daemon=True) for way in (1, -1)]
                for worker in self._workers:
                    worker.start()
            status: dict[str, Any] = {"revision": self.revision, "paused": self.paused, "failure": self.failure}
            status["done"] = sum(min(segment.known, segment.needed) - 1 for segment in segments)
            status["total"] = sum(segment.needed - 1 for segment in segments)
            status |= {"canUndo": document.done > 0, "canRedo": document.done < len(document.edits)}
            if known_revision != self.revision:
                status["points"] = [{"id": id_, **point._asdict()} for id_, point in document.points.items()]
            return status

    def window(self, first: int, stop: int) -> tuple[int, Matches]:
        """The revision, and every point's track [T,N] over some frames."""
        with self.lock:
            first, stop = max(0, min(first, self.cache.length)), max(0, first, min(stop, self.cache.length))
            found = Matches.blank(stop - first, len(self.document.points))
            for column, point in enumerate(self.document.points.values()):
                found.put(np.s_[:, column], self.cache.track(point, first, stop))
            return self.revision, found

    def track(self, id: int) -> Matches:
        with self.lock:
            return self.cache.track(self.document.point(id), 0, self.cache.length)

    def states(self, found: Matches) -> np.ndarray:
        tests = [np.isnan(found.error), ~found.visible, found.error > self.doubtful_error]
        return np.select(tests, [UNTRACKED, HIDDEN, DOUBTFUL], SEEN).astype(np.uint8)

    def timeline(self, id: int, bins: int) -> np.ndarray:
        states = self.states(self.track(id))
        return np.maximum.reduceat(states, np.arange(bins) * len(states) // bins)

    def next_doubt(self, ids: Sequence[int], frame: int, direction: int) -> tuple[int, int] | None:
        """The nearest frame past `frame` on which one of these points turns hidden or doubtful, and that point."""
        onsets = []
        for id_ in ids:
            starts = np.flatnonzero(np.diff(self.states(self.track(id_)) >= DOUBTFUL, prepend=0) > 0)
            onsets += [(start, id_) for start in starts.tolist() if (start - frame) * direction > 0]
        return min(onsets, key=lambda onset: abs(onset[0] - frame), default=None)

    def tracks(self) -> Tracks:
        with self.lock:
            points = as_points({point.name: point.anchors for point in self.document.points.values()})
            found = self.window(0, self.cache.length)[1]
        tracks = Tracks(*found, self.video.times(), points, None)
        tracks.set_video(self.video)
        return tracks

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self.lock.notify_all()
        for worker in self._workers:
            worker.join()
        if self._workers:
            self.cache.save()
        self.store.close()
        if self.is_new and not self.document.edits:
            self.store.path.resolve().unlink()

    def _anchor(self, frame: int, xy: Sequence[float]) -> Anchor:
        place = as_positions([xy])
        check_inside(place, self.video.width, self.video.height)
        if not 0 <= frame < self.cache.length:
            raise InputError(f"a point is on frame {frame}, but the video has frames 0 to {self.cache.length - 1}")
        return int(frame), float(place[0, 0]), float(place[0, 1])

    def _apply(self, changes: Changes) -> None:
        most = min(MAX_VIEWED_POINTS, MAX_VIEWED_POSITIONS // self.cache.length)
        if sum(point is not None for point in {**self.document.points, **changes}.values()) > most:
            raise InputError(f"the viewer holds up to {most:,} points of this video: use track for more")
        self.document.apply(changes)
        self._replan()

    def _replan(self) -> None:
        self.cache.plan(self.document.points.values())
        self.revision += 1
        self.pause(False)

    def _run_worker(self, direction: int) -> None:
        def has_work() -> bool:
            return not self.paused and any(segment.direction == direction for segment in self.cache.unfinished())

        def is_interrupted() -> bool:
            return self.closed or self.paused or self.revision != revision

        worker = None
        while not self.closed:
            try:
                worker, revision = worker or self._open_worker(direction), self.revision
                worker.work(self.lock, is_interrupted)
                with self.lock:
                    self.cache.save()
            except Exception as error:  # shown in the page, where the user can try again
                worker, self.paused, self.failure = None, True, str(error) or repr(error)
            with self.lock:
                self.lock.wait_for(lambda: self.closed or has_work())

    def _open_worker(self, direction: int) -> "Worker":
        with LOADING:
            from counterflow.catalog import load_model
            from counterflow.viewer.worker import Worker

            return Worker(load_model(self.model, self.device), self.video, self.cache, direction)
