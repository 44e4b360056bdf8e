"""A video's sound, as speech recognisers take it."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np

from counterflow.utils.errors import InputError

SAMPLE_RATE = 16_000


def read_sound(path: Path, seconds: int) -> Iterator[tuple[float, np.ndarray]]:
    """Mono float32 pieces of up to `seconds`, each with its start in seconds after the first frame."""
    try:
        with av.open(str(path.absolute())) as container:
            if not container.streams.audio:
                raise InputError(f"{path} has no subtitles and no sound track")
            sound, picture = (
                float((stream.start_time or 0) * (stream.time_base or 0))
                for stream in (container.streams.audio[0], container.streams.video[0])
            )
            resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE, frame_size=seconds * SAMPLE_RATE)
            pieces = (
                piece for frame in chain(container.decode(audio=0), [None]) for piece in resampler.resample(frame)
            )
            for number, piece in enumerate(pieces):
                yield sound - picture + number * seconds, piece.to_ndarray()[0]
    except av.FFmpegError as error:
        raise InputError(f"the sound of {path} cannot be read ({error.strerror})") from error
