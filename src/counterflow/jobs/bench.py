"""Timing several models side by side, from a video file to tracks."""

import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from counterflow.api import track
from counterflow.catalog import ModelLike, load_model
from counterflow.media.sources import open_video
from counterflow.tracks.picking import grid
from counterflow.utils.progress import Progress, reporting


def measure_speed(
    video: Path, models: Sequence[str], points: int, rounds: int, device: str, progress: Progress | None = None
) -> list[dict[str, Any]]:
    """For each model, the median frames per second over `rounds`, and its peak memory in MB."""
    loaded = {name: load_model(name, device) for name in models}
    rates: dict[str, list[float]] = {name: [] for name in loaded}
    memory = {}
    # Models take turns, so that a slow spell of the machine falls on all of them. Turn 0 only warms up.
    turns = [(turn, name) for turn in range(rounds + 1) for name in loaded]
    for turn, name in reporting(turns, len(turns), progress):
        started = time.perf_counter()
        frames = _run(video, loaded[name], points, device)
        if turn > 0:
            rates[name].append(frames / (time.perf_counter() - started))
        elif sys.platform != "win32":
            # A peak never falls, so each needs a new process; a fork server's children inherit none of ours.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
                memory[name] = process.submit(_peak_megabytes, video, name, points, device).result()
    return [
        {"model": name, "fps": statistics.median(fps), "fps_by_round": fps, "peak_mb": memory.get(name, math.nan)}
        for name, fps in rates.items()
    ]


def _run(path: Path, model: ModelLike, points: int, device: str) -> int:
    video = open_video(path)
    xy = grid(math.ceil(math.sqrt(points)), video.width, video.height)[:points]
    return len(track(video, xy, model=model, device=device).xy)


def _peak_megabytes(video: Path, model: str, points: int, device: str) -> float:
    import resource  # not on Windows

    _run(video, model, points, device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
