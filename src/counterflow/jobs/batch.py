"""Tracking every video of a folder, on every core, so that no file can stall or end the job."""

import hashlib
import multiprocessing
import os
import signal
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

from counterflow.utils.errors import InputError
from counterflow.utils.files import file_identity, write_lines
from counterflow.utils.progress import Progress

RECORDS = ".counterflow"  # in the output folder: what each finished result was made from
STALL_SECONDS = 600  # without finishing a frame
BEAT_SECONDS = 0.5


class Task(NamedTuple):
    video: Path
    out: Path
    record: Path
    recipe: str  # all that the result depends on

    @property
    def is_done(self) -> bool:
        return self.out.exists() and self.record.exists() and self.record.read_text("utf-8").strip() == self.recipe


Work = Callable[[Path, Path, Progress], object]


def plan_tasks(videos: dict[Path, Path], out: Path, suffix: str, settings: object) -> list[Task]:
    """A result for each video, at its relative path under `out`. Under `torchrun`, this process's share of them."""
    tasks, taken = [], Counter(str(relative.with_suffix("")).casefold() for relative in videos.values())
    if len(set(videos.values())) < len(videos):
        raise InputError(
            f"two inputs are named {Counter(videos.values()).most_common(1)[0][0]}: give their parent folder"
        )
    for video, relative in videos.items():
        # a.mp4 and a.mov must not share a.csv.
        stem = (
            relative
            if video.is_dir() or taken[str(relative.with_suffix("")).casefold()] > 1
            else relative.with_suffix("")
        )
        files = sorted(video.iterdir()) if video.is_dir() else [video]
        recipe = hashlib.sha256(ascii([settings, file_identity(files)]).encode()).hexdigest()
        tasks.append(Task(video, out / f"{stem}{suffix}", out / RECORDS / f"{stem}{suffix}.done", recipe))
    return tasks[int(os.environ.get("RANK", 0)) :: int(os.environ.get("WORLD_SIZE", 1))]


def run_tasks(
    tasks: Sequence[Task], work: Work, workers: int | None = None, progress: Progress | None = None
) -> Generator[tuple[Task, str | None]]:
    """Each task as it ends, with the cause if it failed. A worker that dies or stalls is replaced."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    count, waiting, busy = min(workers or cores, len(tasks)), deque(tasks), dict[Connection, _Worker]()
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                worker = _Worker(work, max(1, cores // count))
                busy[worker.pipe] = worker.begin(waiting.popleft())
            ready = wait(list(busy), BEAT_SECONDS)
            for worker in list(busy.values()):
                if ended := worker.hear() if worker.pipe in ready else worker.check_alive():
                    yield worker.task, ended.failure
                    if waiting and worker.process.is_alive():
                        worker.begin(waiting.popleft())
                    else:
                        busy.pop(worker.pipe).stop()
            if progress:
                done = len(tasks) - len(waiting) - sum(1 - worker.share for worker in busy.values())
                progress(round(1000 * done), 1000 * len(tasks))
    finally:
        for worker in busy.values():
            worker.stop()


def all_ranks_total(*counts: int) -> list[int]:
    """Sums over the processes of `torchrun`, once all have finished. It would stop them all if one failed first."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return list(counts)
    import torch

    from counterflow.training.distributed import process_group

    with process_group(torch.device("cpu")):
        torch.distributed.all_reduce(totals := torch.tensor(counts))
    return totals.tolist()


class _Ended(NamedTuple):
    failure: str | None


class _Worker:
    def __init__(self, work: Work, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, work, threads), daemon=True)
        self.process.start()
        theirs.close()

    def begin(self, task: Task) -> "_Worker":
        self.task, self.share, self.heard_at = task, 0.0, time.monotonic()
        self.pipe.send(task)
        return self

    def hear(self) -> _Ended | None:
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self.stop()
            return _Ended(f"its process died with code {self.process.exitcode}, from a crash or lack of memory")
        if isinstance(message, _Ended):
            return message
        self.share, self.heard_at = message, time.monotonic()
        return None

    def check_alive(self) -> _Ended | None:
        if time.monotonic() - self.heard_at < STALL_SECONDS:
            return None
        self.stop()
        return _Ended(f"it made no progress for {STALL_SECONDS} seconds")

    def stop(self) -> None:
        self.process.terminate()
        self.process.join(3)
        self.process.kill()
        self.process.join()


def _serve(pipe: Connection, work: Work, threads: int) -> None:
    # Ctrl-C is for the parent, which then terminates us. Leaving by an exception removes scratch files.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    import torch

    torch.set_num_threads(threads)
    if "LOCAL_RANK" in os.environ and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    with suppress(EOFError, BrokenPipeError):  # the parent has gone
        while True:
            task, failure = pipe.recv(), None
            try:
                if task.out.exists() and not task.record.exists():
                    raise InputError(f"{task.out} is there already, and no earlier run made it")
                for path in (task.out, task.record):
                    path.parent.mkdir(parents=True, exist_ok=True)
                write_lines(task.record, ["begun"])
                work(task.video, task.out, lambda done, total: pipe.send(done / total))
                write_lines(task.record, [task.recipe])
            except Exception as error:
                failure = str(error) if isinstance(error, InputError | OSError) else repr(error)
            pipe.send(_Ended(failure))
