"""What each result of a folder was made from, which decides whether a rerun skips it, replaces it or leaves it."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from counterflow.jobs.track import Request
from counterflow.media.images import image_files
from counterflow.utils.errors import InputError
from counterflow.utils.files import file_identity, write_lines
from counterflow.utils.progress import Progress


class Record(NamedTuple):
    """All are SHA-256 digests. Only `stamp` depends on where the files are."""

    stamp: str  # of the options, and the inputs' paths, sizes and times: while it matches, no file need be read
    video: str  # of its bytes
    results: dict[str, str]  # of the result's bytes, and of its settings; two while one is replacing the other

    @classmethod
    def load(cls, path: Path) -> "Record":
        text = path.read_text("ascii", "replace").strip() if path.is_file() else ""
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError):  # version 0.1.0 kept only a stamp
            return cls(text, "", {})

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_lines(path, [json.dumps(self._asdict())])

    def verify(self, result: Path, video: str, progress: Progress | None = None) -> dict[str, str]:
        """The entry of `results` for the file at `result`, if there is a file. It must be ours, and for `video`."""
        if not result.exists():
            return {}
        if not self.results or not result.is_file():
            cause = "no record shows that it is an unedited result"
        elif video != self.video:
            cause = "it is the result of another video, or of this one before it changed"
        elif (found := checksum([result], progress)) not in self.results:
            cause = "it has changed since it was written"
        else:
            return {found: self.results[found]}
        raise InputError(f"{result} is kept, because {cause}: move or delete it, or choose another --out")


def video_files(video: Path) -> list[Path]:
    return image_files(video.iterdir()) if video.is_dir() else [video]


def checksum(files: Iterable[Path], progress: Progress | None = None) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
                if progress:
                    progress(0, 1)  # a long read is no stall
    return digest.hexdigest()


def settings_checksum(request: Request) -> str:
    """Of all that a result depends on, but its video."""
    return _digest(ascii([_options(request), [checksum([path]) for path in request.files]]))


def stamp(request: Request, video: Path) -> str:
    return _digest(ascii([_options(request), file_identity([*request.files, *video_files(video)])]))


def legacy_stamp(request: Request, video: Path) -> str | None:
    """The stamp that version 0.1.0 wrote, unless `request` uses a newer option. The text must never change."""
    fields: dict[str, object] = {"typed": request.queries}
    fields |= {name: vars(request)[name] for name in ("points", "grid", "auto", "mask")}
    fields |= dict(zip(("start", "stop"), request.span, strict=True))
    fields |= {name: vars(request)[name] for name in ("backward", "fps", "format", "model")}
    if _options(request).keys() - {*fields, "point", "frames"}:
        return None
    options = ", ".join(f"{name}={value!a}" for name, value in fields.items())
    files = file_identity(sorted(video.iterdir()) if video.is_dir() else [video])
    return _digest(f"[(Request({options}, device=''), {file_identity(request.files)!a}), {files!a}]")


def _options(request: Request) -> dict[str, object]:
    """Those that are set, so that adding an option leaves the records good. A file counts by its content."""
    options = {name: value for name, value in sorted(vars(request).items()) if value is not None and name != "device"}
    return {name: "file" if isinstance(value, Path) else value for name, value in options.items()}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
