"""Transcribing a video that has no subtitles, with Whisper (Radford et al., 2022)."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from counterflow.data.feature_cache import cached_tensor
from counterflow.layers.frozen import frozen_model, pretrained_processor
from counterflow.media.subtitles import Utterance, spoken
from counterflow.utils.files import file_identity

PIECE_SECONDS = 600
SILENCE = 1e-3  # of full scale. Whisper would make words up for less.


def transcribe(video: Path, whisper: str, device: torch.device) -> list[Utterance]:
    from counterflow.media.audio import read_sound

    utterances = []
    for offset, sound in read_sound(video, PIECE_SECONDS):
        if np.abs(sound).max() > SILENCE:
            encoded = cached_tensor(
                (whisper, file_identity([video]), offset), partial(_recognise, sound, whisper, device)
            )
            segments = json.loads(encoded.numpy().tobytes())
            utterances += [Utterance(offset + start, offset + end, text) for start, end, text in segments]
    return spoken(utterances)


def _recognise(sound: np.ndarray, whisper: str, device: torch.device) -> Tensor:
    """Segments (start, end, text), as the bytes of their JSON, which is what the feature cache can keep."""
    model = frozen_model(whisper, device, "AutoModelForSpeechSeq2Seq")
    extractor, tokenizer = (pretrained_processor(tool, whisper) for tool in ("AutoFeatureExtractor", "AutoTokenizer"))
    options = {"truncation": False, "padding": "longest" if len(sound) > extractor.n_samples else "max_length"}
    inputs = extractor(
        sound, sampling_rate=extractor.sampling_rate, return_tensors="pt", return_attention_mask=True, **options
    )
    result = model.generate(
        **inputs.to(device),
        return_timestamps=True,
        return_segments=True,
        temperature=0.0,
        no_speech_threshold=0.6,
        logprob_threshold=-1.0,
    )
    segments = [
        (float(one["start"]), float(one["end"]), tokenizer.decode(one["tokens"], skip_special_tokens=True))
        for one in result["segments"][0]
    ]
    return torch.tensor(list(json.dumps(segments).encode()), dtype=torch.uint8)
