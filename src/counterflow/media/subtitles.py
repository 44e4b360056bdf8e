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
ECHO_SECONDS = 0.05  # a rolling caption's echo is shorter, and the next cue follows sooner
# Spaces on the line between two cues would make the second one's identifier a part of the first one's text.
PADDED_GAP = re.compile(r"^[ \t]+$(?=\n(.+\n)?.*-->)", re.MULTILINE)


class Utterance(NamedTuple):
    start: float  # seconds
    end: float
    text: str


def read_subtitles(path: Path) -> list[Utterance]:
    """In order of time, with each word of a rolling caption once."""
    require_extra("narration", "reading subtitles")
    import pysubs2
    import webvtt

    if not (text := read_text(path, MAX_TABLE_MB).lstrip()):
        raise InputError(f"{path} is empty")
    try:
        if path.suffix.lower() == ".srt":
            _check_srt_timings(path, text, pysubs2.time.TIMESTAMP)
            events = pysubs2.SSAFile.from_string(text, format_="srt")
            cues = [Utterance(event.start / 1000, event.end / 1000, event.plaintext) for event in events]
        else:  # pysubs2 would lose words from YouTube's files
            vtt = webvtt.from_string(PADDED_GAP.sub("", text))
            if vtt.parse_issues:  # blocks that it skipped
                raise InputError(f"{path} is malformed ({vtt.parse_issues[0]})")
            cues = [Utterance(clock_seconds(cue.start), clock_seconds(cue.end), cue.text) for cue in vtt.captions]
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError, pysubs2.Pysubs2Error) as error:
        raise InputError(f"{path} is malformed ({error})") from error
    if not cues:
        raise InputError(f"{path} is empty or malformed: it has no timed cue")
    if backwards := [cue for cue in cues if cue.end < cue.start]:
        raise InputError(f"{path} is malformed: the cue at {backwards[0].start:g} s ends before it starts")
    return spoken(_unroll(sorted(cues, key=lambda cue: cue.start)))


def spoken(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Without notes of sounds, such as [Music], and without those that then have no word left."""
    plain = ((start, end, " ".join(re.sub(r"\[[^\[\]]*\]|♪", " ", text).split())) for start, end, text in utterances)
    return [Utterance(*one) for one in plain if re.search(r"\w", one[2])]


def _check_srt_timings(path: Path, text: str, timestamp: re.Pattern[str]) -> None:
    """pysubs2 takes any line with two timestamps for a cue's times, and any other for speech."""
    for line in text.splitlines():
        if bool(re.match(r"\W*\d+:\d\S*\s*[-\u2013\u2014]+\s*>", line)) != (len(timestamp.findall(line)) == 2):
            raise InputError(
                f"{path} is malformed: {line.strip()!r} is not a cue's times, HH:MM:SS,mmm --> HH:MM:SS,mmm"
            )


def _unroll(cues: list[Utterance]) -> Iterator[Utterance]:
    """A rolling caption shows the line before above the new one, and then again by itself for an instant."""
    last_line, last_end = None, 0.0
    for start, end, text in cues:
        lines = [line.strip() for line in html.unescape(text).splitlines() if line.strip()]
        follows, is_brief = start - last_end < ECHO_SECONDS, end - start < ECHO_SECONDS
        carried = lines[:1] == [last_line] and follows and (len(lines) > 1 or is_brief)
        yield Utterance(start, end, " ".join(lines[carried:]))
        last_line, last_end = lines[-1] if lines else last_line, end


def clock_seconds(clock: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))
