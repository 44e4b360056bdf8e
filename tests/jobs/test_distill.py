"""Learning from footage: shots, a teacher's labels, both students, and adapting."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from clips import encode, log, numbered, pan, read_number
from PIL import Image

import counterflow as cf
from counterflow.catalog import SHIPPED
from counterflow.cli.main import run
from counterflow.data.batches import Lesson
from counterflow.data.labels import LabelCache, ShotLabels
from counterflow.data.video_dataset import Footage
from counterflow.evaluation.metrics import count_returns
from counterflow.evaluation.round_trip import round_trip_credit
from counterflow.jobs import adapt
from counterflow.jobs.labelling import Labelling, label_shot
from counterflow.jobs.train import Job, distill
from counterflow.media.folders import find_material, find_videos
from counterflow.methods.baselines import NoMotion
from counterflow.methods.fast.config import PRESETS
from counterflow.synth.dice import Dice
from counterflow.tracking.model import Found
from counterflow.training.checkpoint import load_checkpoint
from counterflow.training.config import FootageConfig, LabelConfig
from counterflow.training.material import Material

CPU = torch.device("cpu")
FEW = Labelling(6, 1, 24, 2.5)
ONE_SHOT_AT_A_TIME = FootageConfig(memory_gb=3e-4, turn_steps=2)


def test_a_folder_is_sorted_into_photographs_and_videos(tmp_path):
    frames = [Image.fromarray(rgb) for rgb in pan(2)]
    for folder in ("frames", ".hidden"):
        (tmp_path / folder).mkdir()
        frames[0].save(tmp_path / folder / "0.png")
    frames[0].save(tmp_path / "poster.TIF")
    frames[0].save(tmp_path / "stack.tif", save_all=True, append_images=frames[1:])
    for name in ("clip.MOV", "notes.txt", "._clip.MOV"):
        (tmp_path / name).write_text("")
    photos, videos = ([path.name for path in paths] for paths in find_material([tmp_path]))
    assert (photos, videos) == (["0.png", "poster.TIF"], ["clip.MOV", "stack.tif"])
    assert [path.name for path in find_videos([tmp_path])] == ["clip.MOV", "stack.tif", "frames"]


def test_shots_hold_the_right_frames_and_a_bad_file_is_named(tmp_path, caplog):
    (tmp_path / "bad.mp4").write_text("no video")
    footage = Footage([tmp_path / "bad.mp4", encode(tmp_path / "good.mp4", numbered(50))], FootageConfig(), 7, 2)
    assert [read_number(rgb) for shot in footage.shots for rgb in footage.read(shot)] == list(range(0, 50, 2))
    assert not set(footage.training) & set(footage.held_out) and "skipping bad.mp4" in caplog.text


def test_footage_past_the_memory_budget_takes_turns(videos):
    material = Material(None, Footage(find_videos([videos]), ONE_SHOT_AT_A_TIME, 6))
    reels = [material.training(step, 32, CPU).reel.frames for step in range(8)]
    assert all(reel.numel() < 3e5 for reel in reels) and len({reel.sum().item() for reel in reels}) == 3


def test_labels_follow_the_motion_and_tracks_that_do_not_come_home_are_dropped():
    class Drifter(NoMotion):
        def match(self, source, target, xy, guess=None):
            return Found(xy + 1, *super().match(source, target, xy)[1:])

    labels = label_shot(cf.load_model(), pan(6), FEW)
    miss = (labels.xy - labels.xy[0] - torch.arange(6)[:, None, None] * torch.tensor([1.5, -0.75])).norm(dim=-1)
    assert labels.xy.shape[1] > 18 and miss[labels.visible & labels.slack.isfinite()].quantile(0.9) < 0.3
    assert label_shot(Drifter(), pan(6), FEW).slack[1:].isfinite().sum() <= 2


def test_a_lesson_shows_real_points_where_its_labels_say(tmp_path):
    frames, time = np.full((8, 96, 128, 3), 30, np.uint8), torch.arange(8)
    xy = torch.stack([30 + 6 * time, 60 - 3 * time], -1)[:, None]
    for frame, (x, y) in zip(frames, xy[:, 0].tolist(), strict=True):
        frame[y - 4 : y + 5, x - 4 : x + 5] = 250
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", frames)
    cache = LabelCache(tmp_path / "labels", "exact")
    cache.save(frames, ShotLabels(xy.float(), torch.ones(8, 1, dtype=torch.bool), torch.full((8, 1), 0.3)))
    supply = Material(None, Footage(find_videos([tmp_path]), FootageConfig(), 8), cache, grain=0).training(0, 32, CPU)
    lesson = Lesson(Dice(0), supply, 8, 4, 64, 2, real_share=1, exact_labels=False)
    points = lesson.pick_points(1, lambda *shape: torch.ones(shape).long())
    time, point = (points.visible & points.slack.isfinite()).nonzero().T
    x, y = points.xy[time, point].round().long().clamp(0, 63).T
    assert len(x) > 15 and (lesson.frames[points.scene[point], time, y, x, 1] > 120).float().mean() > 0.9


def test_a_killed_distillation_resumes_to_the_same_weights_and_labels_nothing_twice(videos, tmp_path):
    def stop(share, entry):
        if share > 0.65:
            raise KeyboardInterrupt

    def teach(name, report=None):
        job = Job(tmp_path / name, device="cpu", report=report)
        distill(
            PRESETS["debug"],
            [videos],
            "fast",
            job,
            None,
            tmp_path / "labels",
            LabelConfig(points=16),
            ONE_SHOT_AT_A_TIME,
        )
        return load_checkpoint(job.out / "state.safetensors")[0]

    with pytest.raises(KeyboardInterrupt):
        teach("stopped", stop)
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "labels").iterdir()}
    resumed, whole = teach("stopped"), teach("whole")
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
    assert len(written) == 4 and written == {path: path.stat().st_mtime_ns for path in (tmp_path / "labels").iterdir()}


def test_a_student_learns_from_a_teachers_labels_alone(videos, tmp_path):
    options = "--preset debug --teacher dis --no-exact-labels --real-share 1 --steps 50 --save-every 50 --history"
    run(["train", "distill", str(videos), "--out", str(tmp_path), "--check-batches", "6", *options.split()])
    untrained, trained = log(tmp_path)
    assert trained["median_error"] < 0.85 * untrained["median_error"]


@pytest.mark.parametrize(
    "recipe",
    [
        "predictor",
        "probe --size 128 --pairs 1 --points 2 --check-batches 1 --no-history",
        "distill --student sea-raft --teacher cwm-small:masks=1,zooms=0 --points 3",
    ],
)
def test_every_recipe_runs_in_two_processes_and_skips_a_bad_file(videos, tmp_path, recipe):
    data = shutil.copytree(videos, tmp_path / "data")
    (data / "bad.mp4").write_text("no video")
    name, *options = f"{recipe} --preset debug --steps 3 --device cpu".split()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "counterflow", "train", name, data, "--out", tmp_path, *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0 and "skipping bad.mp4" in result.stderr, result.stderr
    assert log(tmp_path)[-1]["step"] == 3
    assert np.isfinite(cf.match(*pan(2), [(40, 40)], model=tmp_path).xy).all()


def test_standing_still_earns_nothing_on_the_round_trip_even_in_a_still_scene():
    points = torch.tensor(cf.grid(3, 60, 40) + 30).float()
    for frames in (pan(6), pan(6, speed=(0, 0))):
        assert round_trip_credit(NoMotion(), frames, points).max() == 0
        assert round_trip_credit(cf.load_model(), frames, points).mean() > 0.8


def test_noise_is_measured():
    noisy = pan(4, speed=(0, 0)) + np.random.default_rng(0).normal(0, 4, (4, 96, 128, 1))
    assert adapt.measure_grain(noisy.clip(0, 255).round().astype(np.uint8)) == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("harmful", [True, False])
def test_adapt_keeps_the_new_model_only_if_it_wins(videos, tmp_path, monkeypatch, capsys, harmful):
    loop = replace(adapt.ADAPTING.loop, steps=3, warmup_steps=1, learning_rate=0.3 if harmful else 1e-3)
    monkeypatch.setattr(adapt, "ADAPTING", replace(PRESETS["debug"], loop=loop))
    if not harmful:  # three steps cannot really win
        monkeypatch.setattr(adapt.Verdict, "improved", True)
    run(["adapt", str(videos), "--out", str(tmp_path / "mine.safetensors")])
    start, end = (load_checkpoint(path)[0] for path in (SHIPPED["fast"], tmp_path / "mine.safetensors"))
    assert all(torch.equal(start[name], end[name]) for name in start) == harmful
    assert ("no clear gain" in capsys.readouterr().out) == harmful


def test_a_return_is_judged_on_its_third_frame_or_its_last():
    occluded = np.array([[0, 1, 0, 0, 0, 0], [0, 1, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1]], bool)
    distance = np.array([[0, 9, 9, 9, 1, 9], [0, 9, 1, 9, 9, 9], [0, 0, 0, 0, 0, 0]])
    assert count_returns(distance, occluded, np.ones_like(occluded)) == (2, 3)
