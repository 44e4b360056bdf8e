"""Checking a video file against what its container promises, without decoding it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import av
import av.container
import av.logging
import av.packet
import numpy as np

from counterflow.media.images import ImagePages
from counterflow.utils.errors import InputError

GIF_TRAILER = b";"
NO_TIMESTAMP = -(2**63)
_LOG_LOCK = threading.Lock()  # FFmpeg has one log level for the whole process


class Packets(NamedTuple):
    timestamps: np.ndarray  # of those that are shown, in the order stored
    key_timestamps: np.ndarray
    palettes: list[tuple[int, av.packet.PacketSideData]]  # each with its packet's position in the file


def check_packets(container: av.container.InputContainer, video: av.VideoStream, path: Path) -> Packets:
    """List the packets of `video`. Raises if the file is cut off or damaged."""
    stored, timestamps, key_timestamps = 0, list[int](), list[int]()
    palettes = []
    indexed = len(video.index_entries)  # reading adds to an AVI's index
    end = 0.0  # of the longest stream, in seconds
    with _logged_errors() as errors:
        for packet in container.demux():  # which ends with an empty one
            # Demuxers skip what they cannot parse, and only say so in the log.
            if complaints := [text.strip() for _, source, text in errors if source == container.format.name]:
                raise InputError(f"{path} is cut off or damaged near frame {len(timestamps)} ({complaints[0]})")
            errors.clear()
            if packet.stream_index == video.index and packet.size > 0:
                if packet.is_corrupt:
                    raise InputError(f"{path} is cut off or damaged near frame {len(timestamps)}")
                stored, pts = stored + 1, NO_TIMESTAMP if packet.pts is None else packet.pts
                timestamps += [pts] * (not packet.is_discard)
                key_timestamps += [pts] * packet.is_keyframe
                if packet.has_sidedata("palette"):
                    palettes.append((packet.pos or 0, packet.get_sidedata("palette")))
            timestamp = packet.pts if packet.pts is not None else packet.dts
            if timestamp is not None and packet.time_base:
                end = max(end, float((timestamp + (packet.duration or 0)) * packet.time_base))

    kinds = container.format.name.split(",")
    listed = len(video.index_entries) if "mp4" in kinds else indexed if "avi" in kinds else 0
    if stored < listed:
        raise InputError(f"{path} is cut off or damaged near frame {stored}: it holds {stored} of its {listed} frames")
    promised = 0.0
    if "avi" in kinds and video.time_base:
        promised = float(video.frames * video.time_base)
    elif "matroska" in kinds or "flv" in kinds:
        promised = (container.duration or 0) / av.time_base
    if promised - end > 2 * end / max(stored, 1) + 0.15:
        raise InputError(f"{path} is cut off at frame {stored}: it holds {end:.2f} of its {promised:.2f} seconds")
    if "gif" in kinds:
        _check_gif(path, stored)
    return Packets(np.array(timestamps, np.int64), np.array(key_timestamps, np.int64), palettes)


def _check_gif(path: Path, frames: int) -> None:
    """FFmpeg takes a break in a GIF for its end. Pillow notices one within a frame, and the trailer any other."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        if not file.read().rstrip(b"\0\r\n ").endswith(GIF_TRAILER):
            raise InputError(f"{path} is cut off near frame {frames}: the end of a GIF is missing")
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
