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


@pytest.mark.parametrize("harmful", [True, False])
def test_adapt_keeps_the_new_model_only_if_it_wins(videos, tmp_path, monkeypatch, capsys, harmful):
    loop = replace(adapt.ADAPTING.loop, steps=3, warmup_steps=1, learning_rate=0.3 if harmful else 1e-3)
    monkeypatch.setattr(adapt, "ADAPTING", replace(PRESETS["debug"], loop=loop))
    if not harmful:  # three steps cannot really win
        monkeypatch.setattr(adapt.Comparison, "improved", True)
    run(["adapt", str(videos), "--out", str(tmp_path / "mine.safetensors")])
    start, end = (load_tensors(path)[0] for path in (SHIPPED["fast"], tmp_path / "mine.safetensors"))
    assert all(torch.equal(start[name], end[name]) for name in start) == harmful
    assert ("no clear gain" in capsys.readouterr().out) == harmful
