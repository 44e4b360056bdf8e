from dataclasses import replace

import numpy as np
import pytest
import torch
from clips import SHIPPED, pan

from counterflow.cli.main import run
from counterflow.jobs import adapt
from counterflow.methods.fast.config import PRESETS
from counterflow.utils.tensor_files import load_tensors


def test_noise_is_measured():
    noisy = pan(4, speed=(0, 0)) + np.random.default_rng(0).normal(0, 4, (4, 96, 128, 1))
    assert adapt.estimate_noise(noisy.clip(0, 255).round().astype(np.uint8)) == pytest.approx(4, rel=0.15)


def adapted(monkeypatch, videos, model, out, **loop):
    debug = PRESETS["debug"]
    monkeypatch.setattr(adapt, "ADAPTING", replace(debug, loop=replace(debug.loop, save_every=100, **loop)))
    run(["adapt", str(videos), "--model", str(model), "--out", str(out)])
    start, (end, description) = load_tensors(model)[0], load_tensors(out)
    return not all(torch.equal(start[name], end[name]) for name in start), description["adapted"]


def test_a_model_that_adapting_improves_is_kept(photos, videos, tmp_path, monkeypatch):
    run(["train", "tracker", str(photos), "--preset", "debug", "--steps", "1", "--out", str(tmp_path)])
    start, out = tmp_path / "model.safetensors", tmp_path / "mine.safetensors"
    changed, scores = adapted(monkeypatch, videos, start, out, steps=60)
    assert changed and scores["after"] > scores["before"] + scores["margin"]


def test_a_model_that_adapting_harms_is_not(videos, tmp_path, monkeypatch, capsys):
    out = tmp_path / "mine.safetensors"
    changed, scores = adapted(monkeypatch, videos, SHIPPED["fast"], out, steps=3, warmup_steps=1, learning_rate=0.3)
    assert not changed and scores["after"] < scores["before"] and "no clear gain" in capsys.readouterr().out
