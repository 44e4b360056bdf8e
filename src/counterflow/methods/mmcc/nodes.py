"""A narration's nodes: a frame for every second and every utterance, through the frozen encoders."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.data.feature_cache import cached_tensor
from counterflow.layers.frozen import image_tokens, sentence_vectors
from counterflow.media.sources import open_video, read_picture
from counterflow.media.subtitles import Utterance, read_subtitles
from counterflow.media.video import Video, resized
from counterflow.media.windows import pick_frames
from counterflow.methods.mmcc.config import MmccConfig
from counterflow.methods.mmcc.dataset import Narration
from counterflow.methods.mmcc.speech import transcribe
from counterflow.utils.errors import InputError
from counterflow.utils.files import file_identity
from counterflow.utils.progress import Progress, reporting, skipping

SIDE = 168
PIECE_FRAMES = 120  # encoded and kept at a time
SHOWN_SIDE = 320


class Nodes(NamedTuple):
    """Both kinds are in order of time."""

    narration: Narration
    frames: Tensor  # [F,C]
    frame_times: Tensor  # [F]
    sentences: Tensor  # [U,C]
    utterances: list[Utterance]

    @property
    def spans(self) -> Tensor:
        return torch.tensor([utterance[:2] for utterance in self.utterances], dtype=torch.float32).view(-1, 2)

    def features(self, modality: int) -> Tensor:
        return (self.frames, self.sentences)[modality]

    def picture(self, number: int) -> np.ndarray:
        video = open_video(self.narration.video or self.narration.stills[number][1])
        return thumbnail(video, _each_second(video)[number] if self.narration.video else 0)


class NodeReader:
    """Makes nodes, and keeps their features on disk."""

    def __init__(self, config: MmccConfig, whisper: str, device: torch.device) -> None:
        self.config, self.whisper, self.device = config, whisper, device

    def read_each(
        self, narrations: Sequence[Narration], progress: Progress | None = None, **kinds: bool
    ) -> list[Nodes]:
        """A narration that cannot be used is named and skipped."""
        found = []
        for narration in reporting(narrations, len(narrations), progress):
            with skipping(narration.video or Path(narration.name)):
                found.append(self.read(narration, **kinds))
        if not found:
            raise InputError("found no narrated video that can be used")
        return found

    def read(self, narration: Narration, filmed: bool = True, narrated: bool = True) -> Nodes:
        """A narration's frames, its utterances, or both."""
        video = open_video(narration.video) if narration.video else None
        utterances = self._narration(narration) if narrated else []
        if not filmed:
            frames, times = self.pictures([]), []
        elif video:
            numbers = _each_second(video)
            frames, times = torch.cat(list(self._video_features(video, numbers))), video.times()[numbers].tolist()
        else:
            frames, times = (
                self.pictures([path for _, path in narration.stills]),
                [time for time, _ in narration.stills],
            )
        return Nodes(
            narration, frames, torch.tensor(times), self.sentences([one.text for one in utterances]), utterances
        )

    def pictures(self, paths: Sequence[Path]) -> Tensor:
        def encode() -> Tensor:
            return torch.cat([self._encode(resized(read_picture(path), (SIDE, SIDE))[None]) for path in paths])

        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(f"{missing[0]} does not exist")
        key = self.config.image_encoder, SIDE, file_identity(paths)
        return cached_tensor(key, encode) if paths else torch.zeros(0, self.config.image_width).half()

    def sentences(self, texts: list[str]) -> Tensor:
        def encode() -> Tensor:
            return _of_width(sentence_vectors(self.config.text_encoder, texts, self.device), self.config.text_width)

        key = self.config.text_encoder, texts
        return cached_tensor(key, encode) if texts else torch.zeros(0, self.config.text_width).half()

    def _narration(self, narration: Narration) -> list[Utterance]:
        utterances = narration.utterances
        if not utterances and narration.subtitles:
            utterances = read_subtitles(narration.subtitles)
        elif not utterances and narration.video:
            utterances = transcribe(narration.video, self.whisper, self.device)
        if len(utterances) < 2:
            raise InputError(f"it has {'only one utterance, and needs two' if utterances else 'no speech'}")
        return utterances

    def _video_features(self, video: Video, numbers: list[int]) -> Iterator[Tensor]:
        def encode(piece: list[int]) -> Tensor:
            return self._encode(pick_frames(video, piece, (SIDE, SIDE)))

        for start in range(0, len(numbers), PIECE_FRAMES):
            key = self.config.image_encoder, SIDE, file_identity(video.files), start
            yield cached_tensor(key, partial(encode, numbers[start : start + PIECE_FRAMES]))

    def _encode(self, rgb: np.ndarray) -> Tensor:
        tokens = image_tokens(self.config.image_encoder, torch.tensor(rgb, device=self.device))
        return _of_width(tokens[:, 0], self.config.image_width)


def thumbnail(video: Video, frame: int) -> np.ndarray:
    return pick_frames(video, [frame], video.size_within(SHOWN_SIDE))[0]


def _each_second(video: Video) -> list[int]:
    """The first frame of every second."""
    return np.unique(np.floor(video.times() + 1e-6), return_index=True)[1].tolist()


def _of_width(features: Tensor, width: int) -> Tensor:
    if features.shape[1] != width:
        raise InputError(f"an encoder gives {features.shape[1]} numbers, but its width is set to {width}")
    return features.half()
