"""Decoded frames kept on disk, for animations that can only be decoded from their start."""

import os
import tempfile
import weakref
from collections.abc import Sequence

import imagecodecs
import numpy as np


class FrameCache(Sequence[np.ndarray]):
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._entries: list[tuple[int, int, np.dtype, tuple[int, ...]]] = []
        weakref.finalize(self, self._file.close)

    def append(self, pixels: np.ndarray) -> None:
        offset = self._file.seek(0, os.SEEK_END)
        length = self._file.write(imagecodecs.zstd_encode(pixels.tobytes(), level=1))
        self._entries.append((offset, length, pixels.dtype, pixels.shape))

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        offset, length, dtype, shape = self._entries[index]
        self._file.seek(offset)
        return np.frombuffer(imagecodecs.zstd_decode(self._file.read(length)), dtype).reshape(shape)
