"""Finding the videos and photographs among files and folders."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

from counterflow.media.images import ImagePages, image_files
from counterflow.media.sources import open_video
from counterflow.media.video import Video
from counterflow.utils.errors import InputError
from counterflow.utils.progress import skipping

Result = TypeVar("Result")

CLIP_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".gif", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".npy", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
}


def files_under(path: Path) -> list[Path]:
    """The file itself, or a folder's files at any depth, but for hidden ones."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    below = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    return sorted(file for file in below if file.is_file()) if path.is_dir() else [path]


def find_material(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The single images and the videos that `paths` are, or hold at any depth. A TIFF stack is a video."""
    images, videos = [], []
    for path in paths:
        files = files_under(path)
        singles = [file for file in image_files(files) if not _is_stack(file)]
        others = set(files) - set(singles)
        images += singles
        videos += sorted(
            file for file in others if file == path or file.suffix.lower() in CLIP_SUFFIXES | {".tif", ".tiff"}
        )
    return list(dict.fromkeys(images)), list(dict.fromkeys(videos))


def find_videos(paths: Sequence[Path]) -> list[Path]:
    """The videos among `paths`, where a folder of images with no video beside them is one too."""
    images, videos = find_material(paths)
    if lone := set(images) & set(paths):
        raise InputError(f"{min(lone)} is one picture, and no video: give the folder of the frames")
    return videos + sorted({image.parent for image in images} - {video.parent for video in videos})


def find_clips(paths: Sequence[Path], into_folder: bool) -> dict[Path, Path]:
    """Each of several videos, with its path from the folder that was named. Nothing, if `paths` are just one."""
    if not into_folder and all(path.is_file() or not path.exists() for path in paths):
        if len(paths) == 1 or len(image_files(paths)) == len(paths):
            return {}
    elif not into_folder and len(paths) == 1 and (not paths[0].is_dir() or image_files(paths[0].iterdir())):
        return {}  # a folder of frames
    clips = {
        video: video.relative_to(path) if video != path else Path(path.resolve().name)
        for path in paths
        for video in find_videos([path])
    }
    if not clips:
        raise InputError(f"found no videos or images in {', '.join(map(str, paths))}")
    return clips


def _is_stack(path: Path) -> bool:
    with suppress(InputError):
        return path.suffix.lower() in (".tif", ".tiff") and len(ImagePages(path)) > 1
    return False


def open_each(paths: Iterable[Path], use: Callable[[Video], Result]) -> Iterator[tuple[Path, Result]]:
    """What `use` makes of each video. One that cannot be read is named and skipped."""
    for path in paths:
        with skipping(path):
            yield path, use(open_video(path))


def find_media(paths: Iterable[Path]) -> list[Path]:
    """Every image and video among `paths`, each an item of its own."""
    return sorted(chain(*find_material(paths)))
