"""Time the Python calls on small and large inputs: python benchmarks/sizes.py VIDEO [JOB...].

The video is resized, and played to and fro, to make each input.
"""

import math
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import counterflow as cf
from counterflow.media.video import Frame
from counterflow.media.writer import write_video
from counterflow.tracks.formats import FORMATS

SMALL, TINY, USUAL, FULL_HD, UHD = (64, 64), (320, 180), (854, 480), (1920, 1080), (3840, 2160)


def report(title, job, *arguments, **options):
    started = time.perf_counter()
    result = job(*arguments, **options)
    print(f"{title}: {time.perf_counter() - started:.3f} s", flush=True)
    return result


def pictures(size, count):
    frames = [frame.rgb for frame in islice(cf.open_video(sys.argv[1]).frames(size=size), min(count, 50))]
    return islice(cycle(frames + frames[::-1]), count)


def clip(folder, size, count):
    write_video(folder / "clip.mp4", (Frame(rgb, at / 25) for at, rgb in enumerate(pictures(size, count))), 25)
    return folder / "clip.mp4"


def points(size, count):
    return cf.grid(math.ceil(math.sqrt(count)), *size)[:count]


def track(folder):
    cases = [(USUAL, 30, count) for count in (1, 10, 100, 1000, 10_000)]
    cases += [(size, 30, 100) for size in (SMALL, FULL_HD, UHD)] + [(TINY, count, 9) for count in (2, 1000, 10_000)]
    for size, frames, count in cases:
        video, title = clip(folder, size, frames), f"{size}, {frames} frames, {count} points"
        tracks = report(f"track {title}", cf.track, video, points(size, count))
        report(f"render {title}", cf.render, video, tracks, folder / "drawn.mp4")


def pairs(folder):
    for count in (1, 100, 10_000):
        report(f"match {USUAL}, {count} points", cf.match, *pictures(USUAL, 2), points(USUAL, count))
    for size in (SMALL, USUAL, FULL_HD, UHD):
        for model in ("fast", "dis"):
            report(f"flow {size}, {model}", cf.flow, *pictures(size, 2), model=model)


def files(folder):
    for frames in (100, 1000):
        tracks = cf.track(np.zeros((frames, 32, 32), np.uint8), points((32, 32), 1000), model="no-motion")
        tracks.xy[1:] += np.random.default_rng(0).random(tracks.xy[1:].shape, np.float32)
        for name, form in FORMATS.items():
            report(f"save {name}, {frames},000 positions", tracks.save, folder / f"tracks{form.suffix}", name)
            if name in ("csv", "npz"):
                report(f"load {name}, {frames},000 positions", cf.Tracks.load, folder / f"tracks{form.suffix}")


if __name__ == "__main__":
    cf.track(list(pictures(USUAL, 3)), points(USUAL, 4))  # the first call loads torch and the weights
    with tempfile.TemporaryDirectory() as scratch:
        for job in (track, pairs, files):
            if job.__name__ in sys.argv[2:] or not sys.argv[2:]:
                job(Path(scratch))
