"""Time the viewer in Chromium, beside what it cannot avoid: python benchmarks/viewer.py LONG_VIDEO."""

import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
from playwright.sync_api import Page, sync_playwright

import counterflow as cf

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu", "--disable-quic"]
SEEKS = 12


def timed(job, *arguments) -> float:
    started = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started


def decode_from_key_frame(container: av.container.InputContainer, seconds: float) -> None:
    stream = container.streams.video[0]
    stamp = stream.start_time + round(seconds / stream.time_base)
    container.seek(stamp, stream=stream)
    next(frame for frame in container.decode(stream) if frame.pts >= stamp)


def wait_for_frame(page: Page, frame: int) -> None:
    page.wait_for_selector(f'#stage[data-frame="{frame}"]')


def seek(page: Page, frame: int) -> None:
    page.eval_on_selector("#frame", "(box, frame) => { box.value = frame; box.onchange(); }", frame)
    page.wait_for_function(f"() => document.getElementById('stage').dataset.frame === '{frame}'")


def first_track(page: Page) -> None:
    page.click("#stage")
    page.wait_for_function("() => document.getElementById('progress').value >= 10")


def main(video: str) -> None:
    import_torch = min(timed(subprocess.run, [sys.executable, "-c", "import torch"]) for _ in range(3))
    print(f"import torch: {import_torch:.2f} s")
    times = cf.open_video(video).times()
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch, av.open(video) as container:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        command = [sys.executable, "-m", "counterflow", "view", video, "--no-browser", "--work", f"{scratch}/work"]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            page.goto(server.stdout.readline())
            wait_for_frame(page, 0)
            print(f"first frame: {time.perf_counter() - started:.2f} s")
            time.sleep(2 * import_torch)  # the model loads meanwhile
            frames = random.Random(0).sample(range(len(times)), SEEKS)
            turns = [
                (timed(seek, page, frame), timed(decode_from_key_frame, container, times[frame])) for frame in frames
            ]
            print(
                "seek: {:.2f} s; decoding from the key frame: {:.2f} s".format(
                    *(sum(t) / SEEKS for t in zip(*turns, strict=True))
                )
            )
            print(f"from a click to ten tracked frames: {timed(first_track, page):.2f} s")
            for _ in range(2):
                time.sleep(15)
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
                tracked = page.get_attribute("#progress", "value")
                print(f"peak memory: {int(peak[1]) / 1000:.0f} MB, after {tracked} frames")
            server.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
