"""Opt-CWM's recipes, studies and pictures, at sizes that take seconds."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from clips import SHARED, SHIPPED, log, needs_shared, pan
from PIL import Image

import counterflow as cf
from counterflow.cli.main import run
from counterflow.data.frame_buffer import FrameBuffer
from counterflow.data.training_data import DataSplit, TrainingData, read_photos
from counterflow.methods.cwm.config import PredictorConfig
from counterflow.methods.cwm.network import build_predictor
from counterflow.methods.cwm.pairs import CROP_SPOTS, make_pairs
from counterflow.methods.cwm.probe_recipe import ProbeRecipe
from counterflow.methods.cwm.training_config import PREDICTOR_PRESETS, PROBE_PRESETS, PairConfig
from counterflow.synth.dice import Dice
from counterflow.utils.tensor_files import load_tensors

VIT = "--form vit --size 32 --patch 8 --width 24 --decoder-width 24 --depth 2 --loss squared"


def command(line):
    run(line.split())


@pytest.fixture(scope="module")
def probe_run(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("probe")
    command(f"train predictor {photos} --preset debug --steps 2 --out {out}/predictor")
    command(f"train probe {photos} --preset debug --steps 2 --predictor {out}/predictor --out {out}")
    return out


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds a.png, b.png and a labelled pan."""
    monkeypatch.chdir(tmp_path)
    frames = pan(3, 64, 80, speed=(2, -1))
    for name, frame in zip(("a.png", "b.png"), frames, strict=False):
        Image.fromarray(frame).save(name)
    points = (np.array([[30, 30], [50, 40]])[:, None] + np.arange(3)[:, None] * (2, -1) + 0.5) / (80, 64)
    (tmp_path / "labelled").mkdir()
    np.save("labelled/pan.npy", frames)
    np.savez("labelled/pan.npz", points=points, occluded=np.zeros((2, 3), bool))
    return tmp_path


def test_the_transport_predictor_learns_to_beat_copying_frame_0(photos, videos, tmp_path):
    budget = "--preset debug --steps 50 --save-every 50 --history --hidden 0.7"
    command(f"train predictor {photos} {videos} {budget} --out {tmp_path}")
    untrained, trained = log(tmp_path)
    assert trained["squared_error"] < 0.5 * trained["squared_error_of_frame_0"] < untrained["squared_error"]
    assert cf.load_model(tmp_path).program.config.probe == "red"
    with pytest.raises(cf.InputError, match="no learned probe"):
        cf.load_model(f"{tmp_path}:probe=learned")


def test_the_papers_predictor_trains_with_the_papers_options(videos, tmp_path):
    """It takes far longer than a test to learn motion, so this shows only that its loss descends."""
    options = f"{VIT} --optimizer adamw --mask tube --crop multiscale --steps 20 --save-every 20 --history"
    command(f"train predictor {videos} --preset debug {options} --out {tmp_path}")
    untrained, trained = log(tmp_path)
    assert trained["squared_error"] < 0.5 * untrained["squared_error"]


def test_a_stray_file_does_not_stop_training_and_a_run_keeps_its_kind_of_mask(photos, tmp_path):
    np.save(tmp_path / "stray.npy", np.zeros(5))
    line = f"train predictor {photos} {tmp_path}/stray.npy --preset debug --form vit --out {tmp_path}/run"
    command(f"{line} --steps 1")
    with pytest.raises(cf.InputError, match="kind of mask"):
        command(f"{line} --steps 2 --mask tube")


@needs_shared
def test_the_probe_learns_while_the_predictor_stays_frozen(tmp_path):
    budget = "--steps 20 --save-every 20 --check-batches 2 --shapes 32"
    command(f"train probe {SHARED}/data/stills {budget} --out {tmp_path}")
    untrained, trained = log(tmp_path)
    assert trained["median_flow_error"] < 0.8 * untrained["median_flow_error"]
    before, after = (load_tensors(path)[0] for path in (SHIPPED["cwm-small"], tmp_path / "model.safetensors"))
    assert all(torch.equal(before[name], after[name]) for name in before if name.startswith("predictor"))


def test_the_papers_two_networks_train_together(videos, tmp_path):
    options = f"{videos} --preset debug --steps 2 --crop centre {VIT}"
    command(f"train predictor {options} --out {tmp_path}/base")
    command(f"train probe {options} --predictor {tmp_path}/base --out {tmp_path}")
    start, end = (load_tensors(tmp_path / name)[0] for name in ("step-0.safetensors", "model.safetensors"))
    assert not torch.equal(start["probe.mlp.6.weight"], end["probe.mlp.6.weight"])
    assert cf.load_model(f"{tmp_path}:scale=2").program.shape.side == 64


@pytest.mark.parametrize(
    "conditioned",
    [
        PROBE_PRESETS["debug"].conditioned,
        PredictorConfig(size=48, width=24, depth=1, decoder_width=24, decoder_depth=2),
    ],
)
def test_only_the_flows_lead_from_the_loss_to_the_probe(photos, conditioned):
    config = replace(PROBE_PRESETS["debug"], conditioned=conditioned)
    recipe = ProbeRecipe(
        config, TrainingData(read_photos(photos), None), build_predictor(PREDICTOR_PRESETS["debug"].model)
    )
    recipe(0, 0)["reconstruction"].backward()
    assert all(weight.grad is not None for weight in recipe.parameters() if weight.requires_grad)
    recipe.zero_grad()
    recipe.conditioned.register_forward_pre_hook(lambda _, inputs: (*inputs[:2], inputs[2].detach()))
    recipe(0, 0)["reconstruction"].backward()
    assert all(weight.grad is None for weight in recipe.model.parameters())


def test_real_pairs_are_the_given_time_apart_and_cropped_alike():
    frames = torch.zeros(20, 40, 60, 3, dtype=torch.uint8)
    frames[..., 0], frames[..., 1] = torch.arange(20)[:, None, None], torch.arange(60)
    videos = FrameBuffer(frames, torch.tensor([0]), torch.tensor([20]), torch.tensor([20.0]), None)
    for crop, width in (("centre", 40), ("multiscale", None)):
        config = PairConfig(real_share=1, crop=crop, gap_seconds=0.15)
        pairs = 255 * make_pairs(Dice(0), DataSplit(None, None, videos, None), config, 40).frames
        assert (pairs[:, 1, 0] - pairs[:, 0, 0]).numpy() == pytest.approx(3, abs=1e-3)
        assert torch.equal(pairs[:, 0, 1], pairs[:, 1, 1])
        if width:
            assert pairs[0, 0, 1, 0].tolist() == pytest.approx(range(10, 50), abs=1e-3)
    assert len(CROP_SPOTS) == 13


@pytest.mark.parametrize(
    "line",
    [
        "probe a.png b.png --point 30,30",
        "probe a.png b.png --point 30,30 --model RUN/predictor",
        "draw maps a.png b.png",
        "draw answers a.png b.png --grid 2",
        "draw evolution RUN a.png b.png --point 30,30",
        "draw training RUN",
    ],
)
def test_pictures_are_drawn(folder, probe_run, line):
    command(f"{line.replace('RUN', str(probe_run))} --out picture.png")
    picture = np.asarray(Image.open("picture.png"))
    assert min(picture.shape[:2]) > 300 and len(np.unique(picture)) > 100


@pytest.mark.parametrize(
    ("line", "rows"),
    [
        ("probes labelled --model RUN", 12),
        ("test-masks labelled --model RUN", 6),
        ("zooms labelled --model RUN --figure chart.png", 5),
        ("gaps labelled --model RUN no-motion --gaps 1 --figure chart.png", 4),
        ("training-masks labelled PHOTOS --preset debug --steps 4", 6),
    ],
)
def test_each_study_scores_its_rows(folder, probe_run, photos, line, rows):
    command(f"study {line.replace('RUN', str(probe_run)).replace('PHOTOS', str(photos))} --gap 2 --json scores.json")
    results = json.loads((folder / "scores.json").read_text())["results"]
    assert len({(row["model"], row["protocol"]) for row in results}) == rows
    assert len({row["scores"]["AD"] for row in results}) > rows / 2
    assert (folder / "chart.png").exists() == ("--figure" in line)


def test_the_quick_way_answers_as_the_plain_way_does(folder):
    command("study speed --points 3 --zooms 1 --size 32 --width 24 --decoder-width 24 --depth 2 --json speed.json")
    plain, quick, *_ = json.loads((folder / "speed.json").read_text())["results"]
    assert (plain["way"], quick["way"], quick["same_answers"]) == ("plain", "float32", 1)
