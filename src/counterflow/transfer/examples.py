"""A user's labelled clips and images, and the generator's masks."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.data.training_data import DataSplit
from counterflow.media.folders import find_media, open_each
from counterflow.media.images import image_files
from counterflow.media.sources import read_mask
from counterflow.media.video import Video
from counterflow.synth.dice import Dice
from counterflow.synth.rigid import RigidScenes, Velocities
from counterflow.transfer.backbone import Backbone
from counterflow.utils.errors import InputError
from counterflow.utils.limits import MAX_EXAMPLES, MAX_TABLE_MB
from counterflow.utils.progress import log
from counterflow.utils.tables import is_held_out, open_table

HOLD_OUT_EVERY = 4
MASK_ENDING = ".mask.png"
MAX_SPEED = 0.3  # of the side, over a whole generated clip


class Example(NamedTuple):
    label: str
    held_out: bool


def find_examples(folder: Path, split: Path | None) -> dict[Path, Example]:
    """Each subfolder is a class. Unless `split` says which, a quarter of each class is held out."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    examples = _read_split(folder, split) if split else _split_by_chance(folder)
    if len({example.label for example in examples.values() if not example.held_out}) < 2:
        raise InputError(f"{folder} must hold a subfolder of clips or images for each of at least 2 classes")
    if len(examples) > MAX_EXAMPLES:
        raise InputError(f"{len(examples):,} examples are too many: the limit is {MAX_EXAMPLES:,}")
    return examples


def _split_by_chance(folder: Path) -> dict[Path, Example]:
    classes = defaultdict(list)
    for path in find_media([folder]).files:
        if len(path.relative_to(folder).parts) > 2 and image_files([path]):
            raise InputError(
                f"{path.parent} may be one clip's frames, or separate images: list the examples in --split"
            )
        if path.parent != folder:
            classes[path.relative_to(folder).parts[0]].append(path)
    return {
        path: Example(label, number % HOLD_OUT_EVERY == 1)
        for label, paths in classes.items()
        for number, path in enumerate(random.Random(0).sample(paths, len(paths)))
    }


def _read_split(folder: Path, split: Path) -> dict[Path, Example]:
    examples = {}
    with open_table(split, {"path", "split"}.issubset, "path and split", MAX_TABLE_MB) as table:
        path_at, split_at = table.column("path"), table.column("split")
        label_at = table.column("label") if "label" in table.header else table.column("class", "category", "labels")
        assert path_at is not None and split_at is not None
        for line, row in table.rows():
            path, where = Path(row[path_at].replace("\\", "/")), f"{split}, line {line}"
            label = path.parent.name if label_at is None else row[label_at]
            if folder / path in examples or not label:
                raise InputError(f"{where}: {path} {'is listed twice' if label else 'has no label'}")
            examples[folder / path] = Example(label, is_held_out(row[split_at], where))
    labels = sorted({example.label for example in examples.values()}, key=str.casefold)
    if alike := next((pair for pair in pairwise(labels) if pair[0].casefold() == pair[1].casefold()), None):
        log.warning("%s: %r and %r are taken as two classes", split, *alike)
    return examples


def drawn_masks(backbone: Backbone, folder: Path) -> Iterator[tuple[Tensor, Tensor]]:
    """Prepared clips and masks [S,S], for each `NAME.ext` in `folder` that has a `NAME.mask.png`."""

    def read(video: Video) -> tuple[Tensor, Tensor]:
        mask = read_mask(video.files[0].with_suffix(MASK_ENDING))
        if mask.shape != (video.height, video.width):
            raise InputError(f"its mask is {mask.shape[1]}x{mask.shape[0]}, not {video.width}x{video.height}")
        small = F.interpolate(torch.tensor(np.float32(mask))[None, None], backbone.config.side, mode="area")
        return backbone.prepare_video(video).cpu(), small[0, 0] > 0.5

    masked = (path for path in find_media([folder]).files if path.with_suffix(MASK_ENDING).exists())
    return (pair for _, pair in open_each(masked, read))


@torch.no_grad()
def generated_masks(backbone: Backbone, split: DataSplit, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The same, for a cut-out that moves over a moving photograph. Held-out ones have photographs of their own."""
    rng, frames, half = Dice(0, backbone.device), backbone.config.frames, len(split.photos) // 2
    for number in range(count):
        photos = split.photos[:half] if number % HOLD_OUT_EVERY == 1 else split.photos[half:]
        velocities, present = Velocities.random(rng, 1, MAX_SPEED / frames), rng.chance(1, 1)
        scene = RigidScenes(rng, photos, split.shapes, velocities, present, frames, backbone.config.side)
        yield backbone.prepare(scene.render_clean())[0].cpu(), scene.masks()[0, frames // 2].cpu()
