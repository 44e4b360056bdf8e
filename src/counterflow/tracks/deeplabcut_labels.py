"""DeepLabCut's `CollectedData_<scorer>.csv`: a row for each labelled image, whose name holds its frame's number."""

import re
from pathlib import Path

from PIL import Image

from counterflow.media.video import Size, Video
from counterflow.tracks.columns import Query, rows_of_video, video_key
from counterflow.tracks.raster import raster_of
from counterflow.utils.errors import InputError
from counterflow.utils.files import read_text
from counterflow.utils.limits import MAX_TABLE_MB
from counterflow.utils.tables import Table, from_text

Crop = tuple[int, int, int, int]  # left, right, top, bottom


def is_deeplabcut(header: set[str]) -> bool:
    return header >= {"coords", "x", "y"}


def deeplabcut_queries(table: Table, path: Path, video: Video | None) -> list[Query]:
    """In the pixels of the video's whole raster."""
    levels = [row for row in table.above if {"individuals", "bodyparts"} & {cell.casefold() for cell in row}]
    xs = [at for at, name in enumerate(table.header[:-1]) if (name, table.header[at + 1]) == ("x", "y")]
    if "likelihood" in table.header:
        raise InputError(f"{path} holds DeepLabCut's predictions: give its labels, CollectedData_<scorer>.csv")
    if (
        not levels
        or not xs
        or 2 * len(xs) < sum(name in ("x", "y") for name in table.header)
        or min(map(len, levels)) <= xs[-1]
    ):
        raise InputError(f"{path} has no bodyparts row that names every x and y")
    names = {at: "/".join(from_text(level[at]) for level in levels) for at in xs}

    rows, home = list(table.rows()), path.resolve().parent
    own_folder = home.name if home.parent.name == "labeled-data" else ""
    images = {line: [own_folder, *re.split(r"[/\\]", "/".join(row[: xs[0]]).strip("/"))][-2:] for line, row in rows}
    rows = rows_of_video(table, rows, [folder for folder, _ in images.values()], video, "give them the same name")
    # The labelled images may themselves be the video's frames.
    numbers = {file.resolve(): number for number, file in enumerate(video.files)} if video else {}
    project = next((folder for folder in (home, *home.parents) if (folder / "labeled-data").is_dir()), home)
    crops = _read_crops(project / "config.yaml") if video else {}

    queries = []
    for line, row in rows:
        folder, name = images[line]
        image = project / "labeled-data" / folder / name
        image = home / name if not image.is_file() and (home / name).is_file() else image
        if (frame := numbers.get(image.resolve())) is not None:
            left, top = 0, 0
        elif number := re.search(r"(\d+)(\.\w+)?$", name):
            frame = int(number[1])
            left, top = _origin(image, crops.get(video_key(folder), set()), video) if video else (0, 0)
        else:
            raise table.error(line, f"{name!r} does not end in a frame's number")
        for at in xs:
            if {row[at].casefold(), row[at + 1].casefold()} - {"", "nan"}:
                x, y = (table.number(row[at + axis], line, "xy"[axis]) for axis in (0, 1))
                queries.append((names[at], (float(frame), x + left, y + top)))
    return queries


def _read_crops(config: Path) -> dict[str, set[Crop]]:
    """By the video's name, which several of a project's videos may share."""
    if not config.is_file():
        return {}
    import yaml  # type: ignore[import-untyped]

    text, crops = read_text(config, MAX_TABLE_MB), dict[str, set[Crop]]()
    try:
        settings = yaml.safe_load(text) or {}
        for video, entry in ((settings.get("video_sets_original") or {}) | (settings.get("video_sets") or {})).items():
            if entry and entry.get("crop"):
                left, right, top, bottom = map(int, re.findall(r"\d+", str(entry["crop"])))
                crops.setdefault(video_key(video), set()).add((left, right, top, bottom))
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{config} is not DeepLabCut's configuration, with four numbers in each crop") from error
    return crops


def _origin(image: Path, crops: set[Crop], video: Video) -> tuple[int, int]:
    """Where a labelled image's corner is in the frame.

    DeepLabCut applies the configured crop only on request, so the image's size must tell whether it did.
    """
    whole = (raster_of(video) or (video.width, video.height))[:2]
    described = " or ".join(", ".join(map(str, crop)) for crop in sorted(crops))
    if not image.is_file():
        if any(left or top for left, _, top, _ in crops):
            raise InputError(f"{image} is missing, and only its size tells whether the crop {described} was applied")
        return 0, 0
    try:
        with Image.open(image) as picture:
            size = picture.size
    except OSError as error:
        raise InputError(f"{image} is damaged, or not an image") from error
    if size == whole:
        return 0, 0
    origins = {origin for crop in crops if (origin := _crop_origin(crop, whole, size))}
    if len(origins) != 1:
        sizes = "{}x{}, but the frames of {} are {}x{}".format(*size, video.name, *whole)
        cause = f"the crop {described} in config.yaml does not say" if crops else "no crop in a config.yaml says"
        raise InputError(f"{image} is {sizes}, and {cause} which part it shows")
    return origins.pop()


def _crop_origin(crop: Crop, whole: Size, size: Size) -> tuple[int, int] | None:
    """None unless the crop has that `size`."""
    edges = list(zip(crop, (whole[0], whole[0], whole[1], whole[1]), strict=True))
    # DeepLabCut holds the edges as fractions of the frame and truncates them again, which can lose a pixel.
    for left, right, top, bottom in (
        [min(edge, side) for edge, side in edges],
        [int(side * min(edge / side, 1)) for edge, side in edges],
    ):
        if (right - left, bottom - top) == size:
            return left, top
    return None
