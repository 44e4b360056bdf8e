"""Finding the videos and photographs among files and folders."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from counterflow.errors import InputError
from counterflow.media.images import ImagePages, image_files

CLIP_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".gif", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".npy", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
}


def find_material(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The single images and the videos that `paths` are, or hold at any depth. A TIFF stack is a video."""
    images, videos = [], []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        below = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
        files = sorted(file for file in below if file.is_file()) if path.is_dir() else [path]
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


def _is_stack(path: Path) -> bool:
    with suppress(InputError):
        return path.suffix.lower() in (".tif", ".tiff") and len(ImagePages(path)) > 1
    return False
