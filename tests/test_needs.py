"""What users ask of a tracker, where no other file already holds it to that."""

import json
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import SHARED, encode, needs_shared, pan

import counterflow as cf
from counterflow.console import show
from counterflow.evaluation.datasets import read_clips

ROOT = Path(__file__).parents[1]


def test_long_jobs_say_how_much_time_is_left(monkeypatch, capsys):
    monkeypatch.setattr(show, "LOG_SECONDS", 0)
    with show.progress_bar("Tracking") as progress:
        cf.track(pan(4), [(40, 50)], progress=progress)
    assert re.search(r"Tracking: \d+%, \d+:\d\d left", capsys.readouterr().err)


@pytest.mark.parametrize("kind", ["rotated", "mirrored", "16-bit"])
def test_what_a_camera_wrote_gives_the_shift_that_a_player_shows(tmp_path, kind):
    frames = pan(3, 64, 80)
    if kind == "16-bit":
        video = encode(tmp_path / "a.mkv", frames[..., 0].astype(np.uint16) * 4, "ffv1", "gray16le")
    else:
        turn, stored = (90, np.rot90(frames, -1, (1, 2))) if kind == "rotated" else (0, frames[:, :, ::-1])
        video = encode(tmp_path / "a.mp4", stored, prepare=lambda s: s.set_display_rotation(turn, hflip=not turn))
    assert cf.track(video, [(40, 30)]).xy[2, 0] == pytest.approx((43, 28.5), abs=0.3)


@needs_shared
def test_true_error_rises_through_every_fifth_of_the_expected_error():
    pairs = []
    for clip in islice(read_clips(SHARED / "data/benchmarks/davis"), 2, 6):
        seen = ~clip.occluded[:, 0]
        truth = (clip.points[seen, :16] * clip.frames[0].shape[1::-1] - 0.5).swapaxes(0, 1)
        tracks = cf.track(clip.frames[:16], truth[0])
        pairs += list(
            np.dstack([tracks.error, np.linalg.norm(tracks.xy - truth, axis=-1)])[1:][~clip.occluded[seen, 1:16].T]
        )
    medians = [np.median(fifth[:, 1]) for fifth in np.array_split(np.array(sorted(pairs, key=lambda pair: pair[0])), 5)]
    assert (np.diff(medians) > 0).all()


def test_a_live_tracker_holds_and_does_as_much_late_as_early():
    live, frames, held, work = cf.Tracker(), pan(2, 16, 16, (0.5, 0)), [], []
    live.add([(8, 8)])
    for _ in range(2):
        for step in range(60):
            live.step(frames[step % 2])
        with torch.profiler.profile() as profile:
            live.step(frames[0])
        held.append(sum(value.untyped_storage().nbytes() for value in live._memory.values()))
        work.append(len(profile.events()))
    assert held[0] == held[1] and work[0] == work[1]


def test_hard_cases_are_scored_apart_and_repeatably(counterflow, monkeypatch):
    monkeypatch.setattr("counterflow.evaluation.hard_cases.FRAMES", 4)
    for name in "ab":
        counterflow(f"stress --clips 1 --model dis --no-baselines --json {name}.json")
    scores = json.loads(Path("a.json").read_text())["dis"]
    assert (
        Path("a.json").read_text() == Path("b.json").read_text()
        and scores["slow pan"] > 85 > 30 > scores["half a turn"]
    )
    assert all(f"| {case.capitalize()} |" in (ROOT / "docs/results.md").read_text("utf-8") for case in scores)


def test_the_code_may_be_used_at_work_and_every_shipped_model_states_its_terms():
    from clips import SHIPPED

    assert "MIT License" in (ROOT / "LICENSE").read_text()
    for name in SHIPPED:
        assert "| Terms |" in (ROOT / f"docs/model-card-{name}.md").read_text("utf-8")
