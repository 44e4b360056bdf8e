"""One frame in each file, where the files' names may number channels and Z slices as well as time."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from counterflow.media.axes import Selection
from counterflow.media.file_names import refuse_gap, refuse_grid
from counterflow.media.images import natural_key, open_image

DYES = "dapi|hoechst|e?[cgry]fp|mcherry|tdtomato|fitc|tritc|cy[357]|bf|brightfield|dic|phase|red|green|blue"
# As in run_t003_ch01, TSeries_Ch2_000003, ChanA_003, C1-run0003, run_w2GFP_t3, img_003_DAPI and run_t003_z05.
CHANNEL_WORD = r"ch(?:an|annel)?[ _-]?\d+|chan[a-d](?![a-z])"
AXIS_PATTERNS = {
    "C": (
        r"img_\d{9}_(.+)_\d{3}$",  # Micro-Manager 1.4: time, channel, Z
        *(CHANNEL_WORD, r"c[_-]?\d+", r"w\d+", rf"(?:{DYES})(?![a-z])", r"(?<!\d)\d{3}[ _-]?nm"),
        r"(?<=f\d\d)d\d$",  # EVOS: field, channel
    ),
    "Z": (r"img_\d{9}_.+_(\d{3})$", r"(?:z|slice|plane)[ _-]?\d+"),
}


class ImageSequence(Sequence[np.ndarray]):
    def __init__(self, paths: list[Path], selection: Selection, name: str) -> None:
        others: list[list[Path]] = []  # a series for each channel and slice that is not chosen
        for axis in AXIS_PATTERNS:
            if groups := _split(paths, axis, selection):
                distinct = sorted(groups, key=natural_key)
                chosen = distinct[selection.position(axis, distinct, name)]
                others = [part for other in others for part in _split(other, axis, selection).values() or [other]]
                paths, selection = groups.pop(chosen), selection.without(axis)
                others += groups.values()
        refuse_grid(paths, name)
        if others:
            refuse_gap(paths, others, name)
        self.paths, self._selection = paths, selection  # what remains is chosen within each file

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        return open_image(self.paths[index], self._selection, one_frame=True)[0]


def _split(paths: list[Path], axis: str, selection: Selection) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for path, label in zip(paths, _axis_labels(paths, axis, selection), strict=False):
        groups.setdefault(label, []).append(path)
    return groups


def _axis_labels(paths: list[Path], axis: str, selection: Selection) -> list[str]:
    """Each file's place along an axis, such as 'ch01'. Empty if the names show no such axis."""
    for pattern in AXIS_PATTERNS[axis]:
        word = re.compile(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{pattern})")
        found = [word.findall(f"{path.parent.name}/{path.stem}") for path in paths]
        labels = [words[-1].casefold() if words else "other" for words in found]
        count = len(set(labels) - {"other"})
        if count < 2 or 2 * labels.count("other") > len(paths):
            continue
        # A number that is new in almost every file counts frames, as in slice_001, slice_002, ...
        if 2 * count <= len(paths) or pattern == CHANNEL_WORD or (axis == "Z" and selection.slice is not None):
            return labels
    return []
