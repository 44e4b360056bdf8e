import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import log, texture
from hypothesis import given
from hypothesis import strategies as st

import counterflow as cf
from counterflow.data.training_data import TrainingData
from counterflow.methods.mosi.clips import jitter_colours, label_pool, make_clips
from counterflow.methods.mosi.config import PRESETS, MosiConfig
from counterflow.methods.mosi.network import MosiNetwork
from counterflow.methods.mosi.recipe import MosiRecipe
from counterflow.methods.mosi.scores import saliency_ratios
from counterflow.methods.mosi.spec import METHOD
from counterflow.synth.dice import Dice

SMALL = PRESETS["laptop"].model
PHOTOS = torch.tensor(np.stack([texture(120, 120, seed=seed) for seed in range(2)])).permute(0, 3, 1, 2)
seeds = st.integers(0, 999)


def test_the_label_pool_is_the_papers():
    assert label_pool(2).tolist() == [[-2, 0], [-1, 0], [1, 0], [2, 0], [0, -2], [0, -1], [0, 1], [0, 2], [0, 0]]


@given(seeds)
def test_content_moves_against_the_window_and_every_label_comes_equally_often(seed):
    clips = make_clips(Dice(seed), PHOTOS, SMALL, masked=False)
    assert clips.labels.bincount().tolist() == [2] * 9
    for frames, (x, y) in zip(clips.frames, (4 * label_pool(2)[clips.labels]).tolist(), strict=True):
        assert torch.equal(frames[1:, 8:-8, 8:-8], frames[:-1, 8 + y : 56 + y, 8 + x : 56 + x])


@given(seeds)
def test_only_the_square_moves(seed):
    masked, whole = (make_clips(Dice(seed), PHOTOS, SMALL, flag) for flag in (True, False))
    inside = masked.moving[:, None, :, :, None]
    assert not ((masked.frames != whole.frames) & inside).any()
    assert not ((masked.frames != masked.frames[:, :1]) & ~inside).any()
    assert ((inside.sum((1, 2, 3, 4)) ** 0.5 - 25.5).abs() <= 6.5).all()


def test_jitter_flickers_everywhere_and_at_no_strength_only_greys():
    still = make_clips(Dice(0), PHOTOS, SMALL, masked=True).frames[8::9]
    assert (jitter_colours(Dice(0), still, 0.5).std(1) > 0).float().mean() > 0.99
    assert torch.allclose(jitter_colours(Dice(0), still, 0).mean(-1), still.float().mean(-1), atol=1e-3)


@pytest.mark.parametrize("backbone", ["r2plus1d", "r2d3d"])
def test_the_loss_starts_near_chance(backbone):
    config = replace(PRESETS["laptop"], model=replace(SMALL, backbone=backbone), sources=1)
    assert MosiRecipe(config, TrainingData(PHOTOS, None))(0, 0)["naming"].item() == pytest.approx(np.log(9), abs=0.35)


@pytest.mark.parametrize(("backbone", "last"), [("r2plus1d", (512, 2, 7, 7)), ("r2d3d", (256, 4, 4, 4))])
def test_both_backbones_have_the_papers_shapes(backbone, last):
    with torch.device("meta"):
        network = MosiNetwork(MosiConfig(backbone=backbone))
        maps = network.stages[0](network.stem(torch.zeros(2, 3, 16, 112, 112)))
        assert torch.nn.Sequential(*network.stages[1:])(maps).shape[1:] == last
    assert 14e6 < sum(weight.numel() for weight in network.parameters()) < 15e6


def test_the_shipped_map_lights_what_moves_and_an_untrained_one_does_not():
    frames = np.stack([texture(112, 160)] * 16)
    frames[:, 30:80, 90:140] = [texture(50, 50, (2 * time, 0), seed=1) for time in range(16)]
    network, video = METHOD.load("mosi"), cf.open_video(frames)
    assert saliency_ratios(network, [video])[0] > 2 > saliency_ratios(network.untrained(), [video])[0]


def test_the_commands(counterflow, photos):
    counterflow(f"train mosi {photos} --preset debug --out run")
    assert len(log(Path("run"))) == 2
    counterflow("mosi preview a.png --out strips.png --model run")
    counterflow("mosi preview a.png --out clips.gif")
    counterflow("mosi saliency clip.mp4 --out map.mp4")
    assert [cf.open_video(name).count_frames() for name in ("strips.png", "clips.gif", "map.mp4")] == [1, 8, 4]
    counterflow(f"mosi score {photos} --json scores.json")
    scores = json.loads(Path("scores.json").read_text())
    assert scores["trained"]["masked_accuracy"] > 0.7 and scores["untrained"]["masked_accuracy"] < 0.2
