"""Finding the videos and photographs among files and folders."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from counterflow.media.images import IMAGE_SUFFIXES, has_several_pages, image_files
from counterflow.media.sources import open_video
from counterflow.media.video import Video
from counterflow.utils.errors import InputError
from counterflow.utils.progress import log, skipping

Result = TypeVar("Result")

CLIP_SUFFIXES = {
    *(".264", ".265", ".3g2", ".3gp", ".apng", ".asf", ".av1", ".avi", ".cine", ".dav", ".divx", ".dv", ".dvr-ms"),
    *(".f4v", ".flc", ".fli", ".flv", ".gif", ".h263", ".h264", ".h265", ".hevc", ".ivf", ".m1v", ".m2t", ".m2ts"),
    *(".m2v", ".m4v", ".mj2", ".mjpeg", ".mjpg", ".mkv", ".mod", ".mov", ".mp4", ".mpe", ".mpeg", ".mpg", ".mpv"),
    *(".mts", ".mxf", ".npy", ".nut", ".obu", ".ogm", ".ogv", ".qt", ".rm", ".rmvb", ".ser", ".tod", ".ts", ".vob"),
    *(".vro", ".webm", ".wmv", ".wtv", ".y4m"),
}
# What lies beside videos and is surely not one. A file of any other kind is named when it is passed over.
SIDECAR_SUFFIXES = {
    *(".ass", ".csv", ".db", ".docx", ".flac", ".flo", ".h5", ".html", ".ini", ".ipynb", ".json", ".jsonl", ".log"),
    *(".m4a", ".md", ".mp3", ".npz", ".pdf", ".pickle", ".pkl", ".py", ".safetensors", ".sh", ".slp", ".srt", ".ssa"),
    *(".toml", ".tsv", ".txt", ".vtt", ".wav", ".xlsx", ".xml", ".yaml", ".yml"),
}


class Media(NamedTuple):
    images: list[Path]
    videos: list[Path]

    @property
    def files(self) -> list[Path]:
        return sorted(self.images + self.videos)


def files_under(path: Path) -> list[Path]:
    """The file itself, or a folder's files at any depth, but for hidden ones. An unreadable entry counts as a file."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    # Each folder is entered once. Links wait until last, so that a folder keeps its own name if it has one here.
    files, waiting, entered = [], deque([path]), set(path.resolve().parents)
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in entered:
            continue
        entered.add(real)
        try:
            for entry in sorted(entry for entry in folder.iterdir() if not entry.name.startswith(".")):
                if not entry.is_dir():
                    files.append(entry)
                elif entry.is_symlink():
                    waiting.append(entry)
                else:
                    waiting.appendleft(entry)
        except OSError:
            files.append(folder)
    return sorted(file for file in files if file.is_file() or _is_unreadable(file))


def find_media(paths: Sequence[Path], frame_folders: bool = False) -> Media:
    """The single images and the videos that `paths` are, or hold at any depth. A stack or animation is a video.

    With `frame_folders`, every image is a frame, and a folder of them with no video beside them is a video too.
    """
    images, videos = [], []
    for path in paths:
        files = files_under(path)
        singles = [file for file in image_files(files) if not _is_stack(file)]
        images += singles
        unknown: dict[str, list[Path]] = {}
        for file in sorted(set(files) - set(singles)):
            suffix = file.suffix.lower()
            if file == path or suffix in CLIP_SUFFIXES or suffix in IMAGE_SUFFIXES or _is_unreadable(file):
                videos.append(file)
            elif suffix not in SIDECAR_SUFFIXES:
                unknown.setdefault(suffix, []).append(file)
        for group in unknown.values():
            log.warning("skipping %s: not a known kind of video. If it is one, give it by itself", summary(group))
    images, videos = list(dict.fromkeys(images)), list(dict.fromkeys(videos))
    if not frame_folders:
        return Media(images, videos)
    if lone := set(images) & set(paths):
        raise InputError(f"{min(lone)} is one picture, and no video: give the folder of the frames")
    counts, with_videos = Counter(image.parent for image in images), {video.parent for video in videos}
    for folder in sorted(folder for folder in with_videos if counts[folder] > 1):
        log.warning("skipping %d images in %s: frames need a folder with no video in it", counts[folder], folder)
    return Media([], videos + sorted(counts.keys() - with_videos))


def _is_unreadable(path: Path) -> bool:
    """As a link to a drive that is not mounted. It may lead to videos, so it must fail as one, and not be left out."""
    return not os.access(path, os.R_OK)


def _is_stack(path: Path) -> bool:
    with suppress(InputError):
        return has_several_pages(path)
    return False


def summary(files: list[Path]) -> str:
    return f"{files[0]} and {len(files) - 1} more" if len(files) > 1 else str(files[0])


def open_each(paths: Iterable[Path], use: Callable[[Video], Result]) -> Iterator[tuple[Path, Result]]:
    """What `use` makes of each video. One that cannot be read is named and skipped."""
    for path in paths:
        with skipping(path):
            yield path, use(open_video(path))
