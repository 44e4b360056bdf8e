"""Timed speech from WebVTT and SRT files."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from counterflow.utils.errors import InputError
from counterflow.utils.extras import require_extra
from counterflow.utils.files import read_text
from counterflow.utils.limits import MAX_TABLE_MB

SUBTITLE_SUFFIXES = (".vtt", ".srt")
BLINK = 0.05  # seconds: a rolling caption's echo is shorter, and the next cue follows sooner


class Utterance(NamedTuple):
    start: float  # seconds
    end: float
    text: str


def read_subtitles(path: Path) -> list[Utterance]:
    """In order of time, with each word of a rolling caption once."""
    require_extra("narration", "reading subtitles")
    import pysubs2
    import webvtt

    if not (text := read_text(path, MAX_TABLE_MB)).strip():
        raise InputError(f"{path} is empty")
    try:
        if path.suffix.lower() == ".srt":
            events = pysubs2.SSAFile.from_string(text, format_="srt")
            cues = [Utterance(event.start / 1000, event.end / 1000, event.plaintext) for event in events]
        else:  # pysubs2 would lose words from YouTube's files
            cues = [
                Utterance(clock_seconds(cue.start), clock_seconds(cue.end), cue.text)
                for cue in webvtt.from_string(text).captions
            ]
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError, pysubs2.Pysubs2Error) as error:
        raise InputError(f"{path} is malformed ({error})") from error
    if not cues:
        raise InputError(f"{path} is empty or malformed: it has no timed cue")
    return spoken(_unroll(sorted(cues, key=lambda cue: cue.start)))


def spoken(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Without notes of sounds, such as [Music], and without those that then have no word left."""
    plain = ((start, end, " ".join(re.sub(r"\[[^\[\]]*\]|♪", " ", text).split())) for start, end, text in utterances)
    return [Utterance(*one) for one in plain if re.search(r"\w", one[2])]


def _unroll(cues: list[Utterance]) -> Iterator[Utterance]:
    """A rolling caption shows the line before above the new one, and then again by itself for a blink."""
    last_line, last_end = None, 0.0
    for start, end, text in cues:
        lines = [line.strip() for line in html.unescape(text).splitlines() if line.strip()]
        carried = lines[:1] == [last_line] and start - last_end < BLINK and (len(lines) > 1 or end - start < BLINK)
        yield Utterance(start, end, " ".join(lines[carried:]))
        last_line, last_end = lines[-1] if lines else last_line, end


def clock_seconds(clock: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))
