"""Checking a video file against what its container promises, without decoding it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import av
import av.container
import av.logging
import numpy as np

from counterflow.media.images import ImagePages
from counterflow.utils.errors import InputError

GIF_TRAILER = b";"
NO_STAMP = -(2**63)
_LOG_LOCK = threading.Lock()  # FFmpeg has one log level for the whole process


class Packets(NamedTuple):
    stamps: np.ndarray  # of those that are shown, in the order stored
    key_stamps: np.ndarray


def check_packets(container: av.container.InputContainer, video: av.VideoStream, path: Path) -> Packets:
    """List the packets of `video`. Raises if the file is cut off or damaged."""
    stored, stamps, key_stamps = 0, list[int](), list[int]()
    indexed = len(video.index_entries)  # reading adds to an AVI's index
    end = 0.0  # of the longest stream, in seconds
    with _logged_errors() as errors:
        for packet in container.demux():
            if packet.stream_index == video.index and packet.size > 0:
                if packet.is_corrupt:
                    raise InputError(f"{path} is cut off or damaged near frame {len(stamps)}")
                stored, pts = stored + 1, NO_STAMP if packet.pts is None else packet.pts
                stamps += [pts] * (not packet.is_discard)
                key_stamps += [pts] * packet.is_keyframe
            stamp = packet.pts if packet.pts is not None else packet.dts
            if stamp is not None and packet.time_base:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))

    # Demuxers skip what they cannot parse, and only say so in the log.
    if complaints := [text.strip() for _, source, text in errors if source == container.format.name]:
        raise InputError(f"{path} is cut off or damaged ({complaints[0]})")
    kinds = container.format.name.split(",")
    listed = len(video.index_entries) if "mp4" in kinds else indexed if "avi" in kinds else 0
    if stored < listed:
        raise InputError(f"{path} is cut off or damaged: it holds {stored} of its {listed} frames")
    promised = 0.0
    if "avi" in kinds and video.time_base:
        promised = float(video.frames * video.time_base)
    elif "matroska" in kinds or "flv" in kinds:
        promised = (container.duration or 0) / av.time_base
    if promised - end > 2 * end / max(stored, 1) + 0.15:
        raise InputError(f"{path} is cut off: it holds {end:.2f} of its {promised:.2f} seconds")
    if "gif" in kinds:
        _check_gif(path)
    return Packets(np.array(stamps, np.int64), np.array(key_stamps, np.int64))


def _check_gif(path: Path) -> None:
    """FFmpeg takes a break in a GIF for its end. Pillow notices one within a frame, and the trailer any other."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        if not file.read().rstrip(b"\0\r\n ").endswith(GIF_TRAILER):
            raise InputError(f"{path} is cut off: its last frame is not followed by the end of a GIF")
    pages = ImagePages(path)
    pages[len(pages) - 1]


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    with _LOG_LOCK, av.logging.Capture() as log:
        level, skip_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            yield log
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skip_repeated)
