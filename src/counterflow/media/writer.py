"""Writing videos, GIFs and pictures."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from PIL import Image

from counterflow.media.video import Frame
from counterflow.utils.files import PathLike, atomic_path, suffix_among

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".gif")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
DEFAULT_FPS = 25.0  # for playing frames that have no clock


def write_picture(path: PathLike, rgb: np.ndarray) -> None:
    suffix_among(path, PICTURE_SUFFIXES)
    with atomic_path(path) as scratch:
        Image.fromarray(rgb).save(scratch)


def write_video(path: PathLike, frames: Iterable[Frame], fps: float | None) -> None:
    """Show each frame at its own time. With no `fps`, times are frame numbers."""
    import av

    is_gif = suffix_among(path, VIDEO_SUFFIXES) == ".gif"
    # Browsers slow a GIF down if any frame lasts under two hundredths of a second.
    tick, shortest = (Fraction(1, 100), 2) if is_gif else (Fraction(1, 90_000), 1)
    rate = Fraction(fps or DEFAULT_FPS).limit_denominator(1001)
    with atomic_path(path) as scratch, av.open(str(scratch.absolute()), "w") as container:
        stream = container.add_stream("gif" if is_gif else "libx264", rate)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.time_base = tick
        if is_gif:
            codec.pix_fmt = "pal8"
        else:
            codec.pix_fmt, codec.options = "yuv420p", {"crf": "19", "preset": "veryfast"}
            codec.thread_type = "FRAME"  # so that encoding goes on while the next picture is made
            codec.colorspace = 6  # BT.601, which the conversion from RGB uses
        timestamp = -shortest
        for rgb, time in frames:
            if is_gif:
                picture = av.VideoFrame.from_ndarray(_palettise(rgb), "pal8")
            else:
                even = np.pad(rgb, [(0, len(rgb) % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge")
                picture = av.VideoFrame.from_ndarray(even, "rgb24")
            if timestamp < 0:
                codec.width, codec.height = picture.width, picture.height
            timestamp = max(timestamp + shortest, round((time if fps else time / DEFAULT_FPS) / tick))
            picture.pts, picture.time_base = timestamp, tick
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def _palettise(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    image = Image.fromarray(rgb).quantize(255, Image.Quantize.FASTOCTREE)
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    palette = np.full((256, 4), 255, np.uint8)  # ARGB
    palette[: len(colours), 1:] = colours
    return np.asarray(image), palette
