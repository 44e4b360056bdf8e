"""The points that a user has placed, and the whole history of edits that led to them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from counterflow.utils.errors import InputError
from counterflow.viewer.store import Store

LONGEST_NAME = 200
Anchor = tuple[int, float, float]  # frame, x, y


class Point(NamedTuple):
    name: str
    anchors: tuple[Anchor, ...]  # by frame


Changes = Mapping[int, Point | None]  # by id; None removes a point


class Document:
    def __init__(self, store: Store) -> None:
        saved, self.store = store.edits(), store
        self.edits: list[Changes] = [
            {int(id_): point and Point(point[0], tuple(map(tuple, point[1]))) for id_, point in changes.items()}
            for changes, _ in saved
        ]
        self._replay(sum(not undone for _, undone in saved))

    def apply(self, changes: Changes) -> None:
        """One step of undo, which is on disk before it takes effect."""
        names = Counter(point.name for point in {**self.points, **changes}.values() if point)
        for name in (point.name for point in changes.values() if point):
            if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
                raise InputError(f"a name must be 1 to {LONGEST_NAME} printable characters")
            if names[name] > 1:
                raise InputError(f"another point is named {name}")
        if any(self.points.get(id_) != point for id_, point in changes.items()):
            self.store.add_edit(self.done, changes)
            self.edits[self.done :] = [changes]
            self._replay(self.done + 1)

    def travel(self, steps: int) -> None:
        """Undo with -1, and redo with 1."""
        if 0 <= self.done + steps <= len(self.edits):
            self.store.undo_from(self.done + steps)
            self._replay(self.done + steps)

    def point(self, id_: int) -> Point:
        if id_ not in self.points:
            raise InputError("that point is no longer there")
        return self.points[id_]

    def free_ids(self) -> Iterator[int]:
        return count(1 + max((id_ for changes in self.edits for id_ in changes), default=0))

    def free_names(self, stem: str) -> Iterator[str]:
        taken = {point.name for point in self.points.values()}
        return (name for number in count(1) if (name := f"{stem} {number}") not in taken)

    def _replay(self, done: int) -> None:
        latest = {id_: point for changes in self.edits[:done] for id_, point in changes.items()}
        self.done, self.points = done, {id_: point for id_, point in sorted(latest.items()) if point}
