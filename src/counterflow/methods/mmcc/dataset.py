"""Finding narrated videos in a folder: each with subtitles, a table of sentences, CrossTask's steps, or its speech."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from counterflow.media.folders import CLIP_SUFFIXES, files_under, find_media
from counterflow.media.subtitles import SUBTITLE_SUFFIXES, Utterance, clock_seconds
from counterflow.utils.errors import InputError
from counterflow.utils.files import read_text
from counterflow.utils.limits import MAX_TABLE_MB
from counterflow.utils.progress import log, skipping
from counterflow.utils.tables import Table, from_text, is_held_out, open_table

TABLE_SUFFIXES = (".csv", ".tsv")
VIDEOS = ("video_id", "video_name", "video_path", "clip", "file", "filename")  # in the absence of `video`
STARTS, ENDS = ("start", "start_s", "start_time", "time", "time_s"), ("end", "end_s", "end_time", "stop", "stop_time")
TEXTS, STILLS = ("sentence", "text"), ("frame", "still", "image")


@dataclass
class Narration:
    """One narrated video. It has `utterances` already, or `subtitles` to read, or else its speech to transcribe."""

    name: str
    video: Path | None = None
    subtitles: Path | None = None
    utterances: list[Utterance] = field(default_factory=list)
    stills: list[tuple[float, Path]] = field(default_factory=list)  # in place of a video, with their times
    held_out: bool | None = None


def find_narrations(paths: Sequence[Path]) -> list[Narration]:
    """A file that cannot be used is named and skipped. A video named by itself finds its narration beside it."""
    (images, videos), files = find_media(paths), [file for path in paths for file in files_under(path)]
    videos = [video for video in videos if video.suffix.lower() not in TABLE_SUFFIXES]
    for video in set(videos) & set(paths):
        files += [file for file in sorted(video.parent.iterdir()) if file.name.startswith(f"{video.stem}.")]
    narrations = {video.with_suffix(""): Narration(video.stem, video) for video in videos}
    by_name = {narration.name: narration for narration in narrations.values()}
    for file in files:
        if file.suffix.lower() in SUBTITLE_SUFFIXES:  # NAME.vtt, or NAME.en.vtt
            narration = narrations.get(file.with_suffix("")) or narrations.get(file.with_suffix("").with_suffix(""))
            if narration and not narration.subtitles:
                narration.subtitles = file

    tasks = _crosstask_steps(files)
    for file in dict.fromkeys(file for file in files if file.suffix.lower() in TABLE_SUFFIXES):
        task, _, name = file.stem.partition("_")
        with skipping(file):
            for told in (
                [_crosstask_narration(file, name, tasks[task])] if task in tasks else list(_table_narrations(file))
            ):
                if filmed := narrations.get(file.parent / told.name) or by_name.get(told.name):
                    filmed.utterances, filmed.held_out = told.utterances, told.held_out
                else:
                    narrations[file / told.name] = told
    if lone := sorted(set(images) - {path for narration in narrations.values() for _, path in narration.stills}):
        others = f" and {len(lone) - 1} more" if len(lone) > 1 else ""
        log.warning("skipping %s%s: a single photograph has no narration and no order in time", lone[0].name, others)
    uses = Counter(narration.name for narration in narrations.values())
    return [
        replace(narration, name=str(path)) if uses[narration.name] > 1 else narration
        for path, narration in narrations.items()
    ]


def _table_narrations(path: Path) -> Iterator[Narration]:
    def is_header(names: set[str]) -> bool:
        return bool(names & set(STARTS) and names & set(TEXTS))

    narrations = dict[str, Narration]()
    with open_table(path, is_header, "start and sentence", MAX_TABLE_MB) as table:
        videos = ["video"] if "video" in table.header else VIDEOS
        places = [table.column(*names) for names in (videos, STARTS, ENDS, TEXTS, STILLS, ["split"])]
        if places[2] is None and (like := [name for name in table.header if re.match(r"(end|duration)(\b|_)", name)]):
            raise InputError(f"{path} has a column {like[0]!r}: give each sentence's end in seconds, as end")
        for line, row in table.rows():
            video, start, end, text, still, split = ("" if at is None else row[at] for at in places)
            name = Path(video).stem if Path(video).suffix.lower() in CLIP_SUFFIXES else video or path.stem
            span = _time(table, start, line, "start"), _time(table, end or start, line, "end")
            if not 0 <= span[0] <= span[1] < math.inf:
                raise InputError(f"{path}, line {line}: times must be seconds from 0, and end no earlier than start")
            narration = narrations.setdefault(name, Narration(name))
            if split:
                held_out = is_held_out(split, f"{path}, line {line}")
                if narration.held_out not in (None, held_out):
                    raise table.error(line, f"{name} is on both sides of the split")
                narration.held_out = held_out
            narration.utterances += [Utterance(*span, from_text(text))] * bool(text)
            narration.stills += [(sum(span) / 2, path.parent / still.replace("\\", "/"))] * bool(still)
    for narration in narrations.values():
        narration.utterances.sort()
        narration.stills.sort()
        if narration.utterances or narration.stills or narration.held_out is not None:  # not a row of totals
            yield narration


def _time(table: Table, cell: str, line: int, name: str) -> float:
    return clock_seconds(cell) if re.fullmatch(r"\d+(:\d\d){1,2}(\.\d+)?", cell) else table.number(cell, line, name)


def _crosstask_steps(files: Sequence[Path]) -> dict[str, list[str]]:
    """Each task's step names. A record is five lines: id, title, address, number of steps, and their names."""
    tasks = {}
    for file in (file for file in files if re.fullmatch(r"tasks(_\w+)?\.txt", file.name)):
        with skipping(file):
            for record in (block.splitlines() for block in re.split(r"\n\s*\n", read_text(file, MAX_TABLE_MB).strip())):
                if len(record) != 5:
                    raise InputError(f"a task's record has {len(record)} lines, where CrossTask's have 5")
                tasks[record[0].strip()] = [name.strip() for name in record[4].split(",")]
    return tasks


def _crosstask_narration(path: Path, name: str, steps: list[str]) -> Narration:
    names, utterances = dict(enumerate(steps, 1)), []
    for line in read_text(path, MAX_TABLE_MB).split():
        try:
            step, start, end = line.split(",")
            utterances.append(Utterance(math.floor(float(start)), math.ceil(float(end)), names[int(step)]))
        except (ValueError, KeyError, OverflowError) as error:
            raise InputError(f"{line!r} is not step,start,end with a step from 1 to {len(steps)}") from error
    return Narration(name, utterances=sorted(utterances))
