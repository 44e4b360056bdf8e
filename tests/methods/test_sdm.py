import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import encode, log, pan, texture

import counterflow as cf
from counterflow.data.training_data import TrainingData
from counterflow.evaluation.linear_probe import standardised_error
from counterflow.layers.frozen import frozen_model
from counterflow.methods.sdm.clips import NO_FLAG, STATIC_CAMERA, STATIC_SCENE, training_batch
from counterflow.methods.sdm.config import PRESETS
from counterflow.methods.sdm.recipe import SdmRecipe
from counterflow.methods.sdm.spec import METHOD
from counterflow.methods.sdm.split import split_motion
from counterflow.synth.dice import Dice
from counterflow.synth.rigid import RigidScenes, Velocities

DEBUG, CPU = PRESETS["debug"], torch.device("cpu")
FEATURES = Dice(0).normal(2, 3, 9, 384)


@pytest.fixture
def recipe(tmp_path):
    photos = torch.tensor(np.stack([texture(64, 64, seed=seed) for seed in range(3)])).permute(0, 3, 1, 2)
    return SdmRecipe(DEBUG, TrainingData(photos, None), tmp_path)


def test_a_frame_reaches_its_prediction_only_through_the_tokens(recipe, float32):
    model, steps = recipe.model, recipe.model(FEATURES)
    for residual, maps in ((None, steps.compensated), (steps.residual[:, 1], steps.final)):
        advanced = model.advance(FEATURES[:, 1], steps.primary[:, 1], residual)
        assert torch.allclose(advanced, model.restore(maps[:, 1]), atol=1e-4)


def test_later_frames_never_change_earlier_tokens(recipe):
    altered = torch.cat([FEATURES[:, :2], -FEATURES[:, 2:]], 1)
    for one, other in zip(recipe.model(FEATURES), recipe.model(altered), strict=True):
        assert torch.equal(one[:, 0], other[:, 0]) and not torch.equal(one[:, 1], other[:, 1])


@pytest.mark.parametrize("flag", [NO_FLAG, STATIC_SCENE, STATIC_CAMERA])
def test_static_scenes_give_the_residual_stage_no_gradient(recipe, flag):
    losses = recipe.losses(FEATURES, torch.full((2,), flag))
    sum(losses.values()).backward()
    moved = {name.split(".")[0] for name, w in recipe.model.named_parameters() if w.grad is not None and w.grad.any()}
    assert "predict_primary" in moved and bool(moved & {"extract_residual", "predict_residual"}) == (
        flag != STATIC_SCENE
    )
    assert (losses["static_camera"] > 0) == (flag == STATIC_CAMERA)


@pytest.mark.pretrained
def test_the_backbone_gets_no_gradient(recipe):
    sum(recipe(0, 0).values()).backward()
    assert all(weight.grad is None for weight in frozen_model(DEBUG.model.encoder, CPU).parameters())


def test_a_probe_that_knows_nothing_scores_about_1_and_one_that_can_know_about_0():
    features, targets = Dice(0).normal(9000, 8), 5 + 3 * Dice(1).normal(9000, 2)
    assert standardised_error(0 * features, targets) == pytest.approx(1, abs=0.1)
    assert standardised_error(torch.cat([features, targets], 1), targets) < 0.01


def test_generated_clips_move_as_their_paces_and_flags_say(recipe):
    split = recipe.data.train_split(0, 32, CPU)
    velocities = Velocities(torch.tensor([[0.1, -0.05, 0, 0]]), torch.tensor([[0.0, 0.1]]))
    scene = RigidScenes(Dice(0), split.photos, split.shapes, velocities, torch.tensor([True]), 3, 60)
    flow, on_object = scene.flow(0, 1)[0][0], scene.masks()[0, 0]
    assert torch.allclose(flow[~on_object], torch.tensor([6.0, -3]), atol=1e-3)
    assert torch.allclose(flow[on_object], torch.tensor([6.0, 3]), atol=1e-3) and on_object.sum() > 100

    frames, flags = training_batch(Dice(0), split, DEBUG.model, 16, 0)
    unchanged = (frames[:, 0] == frames[:, 1]).all(-1).float().mean((1, 2))
    assert flags.bincount().tolist() == [4, 8, 4] and torch.equal(unchanged > 0.3, flags == STATIC_CAMERA)


@pytest.mark.pretrained
def test_the_shipped_model_lights_a_thing_that_moves_against_the_camera():
    frames = pan(5, 112, 112, (6, 0))
    for time, frame in enumerate(frames):
        frame[10 + 8 * time : 52 + 8 * time, 60:102] = np.kron(texture(6, 6, seed=5), np.ones((7, 7, 1)))
    found = split_motion(METHOD.load("sdm"), cf.open_video(frames), step=1)
    assert found.independent[:, 1:6, 4:].mean() > 2 * abs(found.independent[:, :, :3].mean())


@pytest.mark.pretrained
def test_the_commands(counterflow, photos, videos):
    counterflow(f"train sdm {videos} --preset debug --out run")
    assert len(log(Path("run"))) == 2 and len(list(Path("run/features").iterdir())) <= 4
    encode(Path("pan.mp4"), pan(12, 112, 160, (2, -1)))
    counterflow("sdm split pan.mp4 --out motion.csv --render split.mp4")
    rows = list(csv.DictReader(Path("motion.csv").read_text().splitlines()))
    assert len(rows) == cf.open_video("split.mp4").count_frames() == 12
    assert np.float64([[row["dx"], row["dy"]] for row in rows]).mean(0) == pytest.approx((2, -1), abs=0.9)
    counterflow("sdm stages pan.mp4")
    counterflow("sdm extrapolate pan.mp4 --motion-from clip.mp4")


@pytest.mark.pretrained
def test_training_gave_each_token_its_own_motion(counterflow, photos):
    counterflow(f"sdm score {photos} --count 64 --json scores.json")
    trained, untrained = json.loads(Path("scores.json").read_text()).values()
    for score in ("camera_from_primary", "object_from_residual"):
        assert trained[score] < 0.5 < untrained[score]
    assert min(trained[name] for name in ("camera_from_cls", "camera_from_residual", "object_from_primary")) > 0.7
    assert trained["error_over_copying"] < 1 < untrained["error_over_copying"]


@pytest.mark.pretrained
def test_the_check_leaves_the_model_alone_and_saving_fits_the_readout(recipe):
    before = {name: value.clone() for name, value in recipe.state_dict().items()}
    with torch.no_grad():
        recipe.check()
        assert all(torch.equal(value, before[name]) for name, value in recipe.state_dict().items())
        recipe.before_save()
    assert recipe.model.to_camera.any()
