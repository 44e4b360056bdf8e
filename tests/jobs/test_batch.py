import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from clips import encode, pan, python

import counterflow as cf
from counterflow.jobs import batch as folders

COMMAND = "track in --point 40,50 --model no-motion --out out"


def test_bad_files_are_named_and_finished_work_is_skipped(counterflow, capsys):
    Path("in/day 2").mkdir(parents=True)
    for name in ("a.mp4", "a.mov", "day 2/a.mp4"):
        shutil.copy("clip.mp4", f"in/{name}")
    bad = {"empty.mp4": b"", "fake.mp4": b"words" * 99, "cut.mp4": Path("clip.mp4").read_bytes()[:3000]}
    for name, content in bad.items():
        Path("in", name).write_bytes(content)
    with pytest.raises(SystemExit, match="3 of 6 videos failed"):
        counterflow(COMMAND)
    assert sorted(line.split()[1] for line in capsys.readouterr().err.splitlines()) == sorted(
        f"in/{name}" for name in bad
    )
    assert sorted(map(str, Path("out").rglob("*.csv"))) == ["out/a.mov.csv", "out/a.mp4.csv", "out/day 2/a.csv"]

    for name in bad:
        Path("in", name).unlink()
    encode(Path("in/a.mov"), pan(6))
    counterflow(COMMAND)
    assert "tracked: 1, already done: 2" in capsys.readouterr().out and len(cf.Tracks.load("out/a.mov.csv").xy) == 6


def test_ranks_share_the_videos_and_other_settings_make_new_work(tmp_path, videos, monkeypatch):
    clips, shares = {path: Path(path.name) for path in sorted(videos.iterdir())}, []
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        shares += folders.plan_tasks(clips, tmp_path, ".csv", "these")
    assert sorted(task.video for task in shares) == list(clips)
    assert folders.plan_tasks(clips, tmp_path, ".csv", "others")[0].recipe != shares[-1].recipe


def test_under_torchrun_a_rank_that_fails_waits_for_the_others(counterflow):
    Path("in").mkdir()
    Path("in/a.mp4").touch()
    encode(Path("in/b.mp4"), [pan(1, 32, 32)[0]] * 3000)
    result = python(
        *f"-m torch.distributed.run --standalone --nproc-per-node 2 -m counterflow {COMMAND}".replace(
            "40,50", "4,5"
        ).split()
    )
    assert result.returncode and "1 of 2 videos failed" in result.stderr and Path("out/b.csv").exists()


def misbehave(video, out, progress):
    if video.name == "0.mp4":
        os._exit(9)
    if video.name == "1.mp4":
        time.sleep(600)
    out.touch()


def test_a_crash_or_a_hang_costs_one_file(tmp_path, videos, monkeypatch):
    tasks = folders.plan_tasks({path: Path(path.name) for path in sorted(videos.iterdir())}, tmp_path, ".csv", "")
    failures = {}
    for task, failure in folders.run_tasks(tasks, misbehave, 2):
        failures[task.video.stem] = failure
        if len(failures) == 3:
            monkeypatch.setattr(folders, "STALL_SECONDS", 0)
    assert "died" in failures["0"] and "no progress" in failures["1"]
    assert [task.is_done for task in tasks] == [False, False, True, True]


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_ctrl_c_leaves_nothing_half_written(counterflow):
    Path("in").mkdir()
    encode(Path("in/a.mp4"), [pan(1, 32, 32)[0]] * 400)
    command = [sys.executable, "-m", "counterflow", *COMMAND.replace("--point 40,50", "--grid 60").split()]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # tests run in the background ignore it
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as job:
        while not list(Path("out").glob(".partial*")):
            assert job.poll() is None
            time.sleep(0.01)
        os.killpg(job.pid, signal.SIGINT)
        assert (job.communicate()[1].splitlines()[-1], job.returncode) == ("counterflow: interrupted", 130)
    assert not [path for path in Path("out").rglob("*") if path.is_file() and path.suffix != ".done"]


@pytest.mark.parametrize("points", ["--grid 1", "--points clip.csv"])
def test_a_result_never_replaces_a_file_that_it_did_not_make(counterflow, points):
    Path("clip.csv").write_text("x,y\n1,2\n")
    with pytest.raises(SystemExit, match="1 of 1"):
        counterflow(f"track clip.mp4 {points} --out .")
    assert Path("clip.csv").read_text() == "x,y\n1,2\n"
