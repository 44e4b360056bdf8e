"""Tracking every video of a folder. Workers write into a scratch folder, and only this process publishes results."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from counterflow.jobs.pool import map_in_workers
from counterflow.jobs.records import Record, checksum, legacy_stamp, settings_checksum, stamp, video_files
from counterflow.jobs.track import Request
from counterflow.media.folders import CLIP_SUFFIXES, files_under, find_media, summary
from counterflow.media.images import image_files
from counterflow.utils.errors import InputError
from counterflow.utils.files import atomic_path, check_outputs
from counterflow.utils.progress import Progress, log
from counterflow.utils.torchrun import ranks

RECORDS = ".counterflow"  # in the output folder
Outcome = Literal["tracked", "skipped"] | Exception


class Task(NamedTuple):
    video: Path
    out: Path
    record: Path


def name_videos(paths: Sequence[Path], into_folder: bool) -> dict[Path, Path]:
    """Each of several videos, with its path from the folder that was named. Nothing, if `paths` are just one."""
    if not into_folder and all(path.is_file() or not path.exists() for path in paths):
        if len(paths) == 1 or len(image_files(paths)) == len(paths):
            return {}
    elif not into_folder and len(paths) == 1 and (not paths[0].is_dir() or image_files(paths[0].iterdir())):
        if paths[0].is_dir() and (videos := [f for f in files_under(paths[0]) if f.suffix.lower() in CLIP_SUFFIXES]):
            log.warning("skipping %s: %s is read as frames, since --out is not a folder", summary(videos), paths[0])
        return {}  # a folder of frames
    clips = {
        video: video.relative_to(path) if video != path else Path(path.resolve().name)
        for path in paths
        for video in find_media([path], frame_folders=True).videos
    }
    if not clips:
        raise InputError(f"found no videos or images in {', '.join(map(str, paths))}")
    return clips


def plan_tasks(videos: dict[Path, Path], out: Path, suffix: str) -> list[Task]:
    """A result for each video, at its relative path under `out`. Under `torchrun`, this process's share of them."""
    tasks, stems = dict[str, Task](), Counter(str(relative.with_suffix("")).casefold() for relative in videos.values())
    for video, relative in videos.items():
        keeps_suffix = video.is_dir() or stems[str(relative.with_suffix("")).casefold()] > 1  # a.mp4 beside a.mov
        name = f"{relative if keeps_suffix else relative.with_suffix('')}{suffix}"
        if name in tasks:
            raise InputError(f"{tasks[name].video} and {video} would share {name}: give their parent, or rename one")
        tasks[name] = Task(video, out / name, out / RECORDS / f"{name}.done")
    return list(tasks.values())[ranks().rank :: ranks().world_size]


def run_tasks(
    tasks: Sequence[Task], request: Request, out: Path, workers: int | None, progress: Progress
) -> Generator[tuple[Task, Outcome]]:
    """Each task as it ends."""
    pending = []
    for task in tasks:
        if _is_done(request, task):
            yield task, "skipped"
        else:
            pending.append(task)
    if not pending:
        return
    out.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch,
        closing(map_in_workers(partial(_track, request, Path(scratch)), pending, workers, progress)) as results,
    ):
        for task, result in results:
            try:
                outcome = result if isinstance(result, Exception) else _publish(task, *result)
            except (InputError, OSError) as error:
                outcome = error
            yield task, outcome


def all_ranks_total(*counts: int) -> list[int]:
    """Sums over the processes of `torchrun`, once all have finished. It would stop them all if one failed first."""
    if ranks().world_size == 1:
        return list(counts)
    import torch

    from counterflow.training.distributed import process_group

    with process_group(torch.device("cpu")):
        torch.distributed.all_reduce(totals := torch.tensor(counts))
    return totals.tolist()


def _is_done(request: Request, task: Task) -> bool:
    with suppress(OSError):  # a worker will meet it again, and name it
        stamps = (make(request, task.video) for make in (stamp, legacy_stamp))
        return task.out.is_file() and Record.load(task.record).stamp in stamps
    return False


def _track(request: Request, scratch: Path, task: Task, progress: Progress) -> tuple[Record, Path | None]:
    """The task's new record and its result. There is no result if the inputs have only been moved or copied."""
    before, files, staged = stamp(request, task.video), video_files(task.video), None
    video, settings = checksum(files, progress), settings_checksum(request)
    results = Record.load(task.record).verify(task.out, video, progress)
    if settings not in results.values():
        task.out.parent.mkdir(parents=True, exist_ok=True)
        check_outputs([task.out], [*files, *request.files])
        request.track_file(task.video, staged := scratch / f"{os.urandom(8).hex()}{task.out.suffix}", progress)
        results = {checksum([staged], progress): settings}
    if stamp(request, task.video) != before:
        raise InputError("it, or a file that the options name, changed while it was being tracked")
    return Record(before, video, results), staged


def _publish(task: Task, record: Record, staged: Path | None) -> Outcome:
    if staged:
        with atomic_path(task.out) as scratch:
            shutil.copyfile(staged, scratch)
            staged.unlink()
            old = Record.load(task.record).verify(task.out, record.video)  # again, for tracking may have taken hours
            # Wherever a kill falls, the record knows the file that is there.
            Record("", record.video, old | record.results).save(task.record)
    record.save(task.record)
    return "tracked" if staged else "skipped"
