"""Latency and memory of `cf.Tracker` over 10,000 frames, played to and fro: python benchmarks/live.py VIDEO."""

import resource
import statistics
import sys
import time
from itertools import cycle, islice

import counterflow as cf

SIZE = (320, 180)

if __name__ == "__main__":
    frames = [frame.rgb for frame in islice(cf.open_video(sys.argv[1]).frames(size=SIZE), 50)]
    live, stream = cf.Tracker(), cycle(frames + frames[::-1])
    live.add(cf.grid(3, *SIZE))
    for thousand in range(1, 11):
        spans = []
        for rgb in islice(stream, 1000):
            started = time.perf_counter()
            live.step(rgb)
            spans.append(time.perf_counter() - started)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print(f"{thousand},000 frames: median {1000 * statistics.median(spans):.1f} ms, peak {peak:.0f} MB")
