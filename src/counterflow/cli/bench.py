"""`counterflow bench`."""

import os
import platform
import tempfile
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from counterflow.cli.example import example
from counterflow.console.options import Count, Device, Json
from counterflow.console.show import print_table, progress_bar, write_json
from counterflow.jobs.model_options import Baselines, Models, with_baselines
from counterflow.media.sources import open_video


def bench(
    video: Annotated[Path | None, arg(metavar="VIDEO")] = None,
    /,
    model: Models = ("fast",),
    points: Count = 100,
    rounds: Count = 3,
    baselines: Baselines = True,
    json: Json = None,
    device: Device = "auto",
) -> None:
    """Measure speed and peak memory beside baselines, from file to tracks.

    Args:
        video: The clip to track; the 854x480 example if not given.
        points: How many points to track.
        rounds: Timed runs of each model. The median is reported.
    """
    names = with_baselines(model, baselines)

    from counterflow.jobs.bench import measure_speed

    with tempfile.TemporaryDirectory() as scratch:
        if video is None:
            example(video := Path(scratch, "example.mp4"))
        clip = open_video(video)
        setting = f"{points} points, {clip.width}x{clip.height}, {clip.count_frames()} frames"
        with progress_bar("Timing") as progress:
            results = measure_speed(video, names, points, rounds, device, progress)
    dis = next((row["fps"] for row in results if row["model"] == "dis"), None)
    cells = [
        [row["model"], f"{row['fps']:.1f}", f"{row['fps'] / dis:.2f}" if dis else "", f"{row['peak_mb']:.0f}"]
        for row in results
    ]
    print_table(setting, ["model", "frames/s", "times DIS", "peak MB"], cells)
    if json:
        machine = {"platform": platform.platform(), "cores": os.cpu_count(), "device": device}
        write_json(json, {"setting": setting, "machine": machine, "results": results})
