"""Options that several commands share."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_type_hints

import numpy as np
from tyro.conf import Positional, arg

from counterflow.media.sources import open_video, read_picture
from counterflow.media.video import Video
from counterflow.media.writer import PICTURE_SUFFIXES
from counterflow.tracks.formats import FormatName
from counterflow.utils.errors import InputError
from counterflow.utils.extras import require_extra
from counterflow.utils.files import PathLike, check_outputs, suffix_among
from counterflow.utils.limits import Span, check_span


@dataclass(frozen=True)
class Check:
    run: Callable[[str, Any], object]  # given an option's name and value


def at_least(least: int) -> Check:
    def run(name: str, value: int | tuple[int, ...]) -> None:
        if (lowest := np.min(value, initial=least)) < least:
            raise InputError(f"--{name} must be at least {least}, not {lowest}")

    return Check(run)


def writes(*suffixes: str) -> Check:
    return Check(lambda name, path: check_output(path, suffixes))


Command = Callable[..., None]
Count = Annotated[int, at_least(1)]
MaybeCount = Annotated[int | None, at_least(1)]
NEEDS_CHARTS = Check(lambda *_: require_extra("charts", "a chart"))
Figure = Annotated[Path | None, writes(*PICTURE_SUFFIXES), NEEDS_CHARTS]
Device = Annotated[str, arg(help="A torch device, such as cpu or cuda. auto takes CUDA if there is one.")]
VideoPath = Annotated[Path, arg(metavar="VIDEO", help="A video, a TIFF stack or a folder of frames.")]
Channel = Annotated[str | None, arg(help="Which channel of a microscope's recording: a number from 0, or a name.")]
Slice = Annotated[str | None, arg(help="Which Z slice of it.")]
Data = Annotated[tuple[Path, ...], arg(metavar="FOLDER", help="Videos and photographs, or folders of them.")]
Narrated = Annotated[tuple[Path, ...], arg(metavar="FOLDER", help="Videos, with any subtitles or tables of sentences.")]
Whisper = Annotated[str, arg(metavar="NAME|FOLDER", help="The model that transcribes a video with no subtitles.")]
Format = Annotated[FormatName | None, arg(help="The format of --out, where its suffix does not say.")]
Frames = Annotated[str, arg(metavar="START:STOP", help="Only these frames, counted from 0. STOP is not included.")]
Trail = Annotated[int, at_least(0), arg(help="Length of the drawn trails, in frames.")]
Json = Annotated[Path | None, writes(".json"), arg(help="Also write the result here, as .json.")]


@dataclass(frozen=True)
class OneVideo:
    path: Positional[VideoPath]
    channel: Channel = None
    slice: Slice = None

    @property
    def selection(self) -> dict[str, str]:
        return {name: value for name, value in (("channel", self.channel), ("slice", self.slice)) if value is not None}

    def open(self) -> Video:
        return open_video(self.path, **self.selection)


class Weights(NamedTuple):
    model: Annotated[str, arg(metavar="NAME|FILE", help="The shipped model's name, or a path to what train wrote.")]
    device: Device = "auto"


def checked(command: Command) -> Command:
    """The command, run only once every option has passed the `Check` in its annotation."""

    @wraps(command)
    def run(*args: Any, **options: Any) -> None:
        _check(command, inspect.signature(command).bind(*args, **options).arguments)
        command(*args, **options)

    return run


def _check(owner: Any, values: dict[str, Any]) -> None:
    for name, hint in get_type_hints(owner, include_extras=True).items():
        if is_dataclass(value := values.get(name)):
            _check(type(value), vars(value))
        for check in getattr(hint, "__metadata__", ()) if value is not None else ():
            if isinstance(check, Check):
                check.run(name, value)


def parse_point(text: str, frame: int | None = None) -> tuple[float, ...]:
    """(x, y); or, where a default `frame` is given, (x, y, frame)."""
    defaults = [] if frame is None else [frame]
    with suppress(ValueError):
        x, y, *rest = map(float, text.split(","))
        if len(rest) <= len(defaults):
            return x, y, *(rest or defaults)
    raise InputError(f"--point takes X,Y{' or X,Y,FRAME' * len(defaults)}, not {text!r}")


def parse_frames(text: str) -> Span:
    try:
        start, stop = (int(part) if part.strip() else None for part in text.split(":"))
    except ValueError as error:
        raise InputError(f"--frames takes START:STOP, as in 100:250, not {text!r}") from error
    return check_span((start, stop))


def check_output(path: Path | None, suffixes: Sequence[str], inputs: Iterable[PathLike | None] = ()) -> str:
    """The suffix of an output, if one is wanted, once it is known that it can be written."""
    suffix = suffix_among(path, suffixes) if path else ""
    check_outputs([path], inputs)
    return suffix


def read_pair(a: Path, b: Path, picture: Path) -> tuple[np.ndarray, np.ndarray]:
    """Two pictures, once it is known that the `picture` to be made of them can be written."""
    check_output(picture, PICTURE_SUFFIXES, [a, b])
    return read_picture(a), read_picture(b)
