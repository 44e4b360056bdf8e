import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import encode, pan, texture
from hypothesis import given
from hypothesis import strategies as st

from counterflow.data.training_data import TrainingData
from counterflow.devices import seeded
from counterflow.methods.w2rep.config import PRESETS, Variant
from counterflow.methods.w2rep.masks import draw_masks
from counterflow.methods.w2rep.network import W2RepNetwork
from counterflow.methods.w2rep.recipe import W2RepRecipe
from counterflow.methods.w2rep.scores import score_order
from counterflow.synth.dice import Dice
from counterflow.training.loop import train

DEBUG = PRESETS["debug"]
CLIPS = torch.tensor(np.stack([pan(4, 48, 48, (3, 1), seed) for seed in range(2)]))
MASKS, SOURCE, OFFSETS = draw_masks(Dice(0), 2, 6, 2), torch.tensor([0, 1]), torch.tensor([[1, 2, 3], [-1, 1, 2]])
AS_PUBLISHED = dict.fromkeys(("centre_targets", "compare_frames", "rotary", "open_gates"), False)


def network(**changes):
    with seeded(0):
        return W2RepNetwork(replace(DEBUG.model, **changes))


def recipe(**changes):
    photos = torch.tensor(np.stack([texture(64, 64, seed=seed) for seed in range(3)])).permute(0, 3, 1, 2)
    return W2RepRecipe(replace(DEBUG, model=replace(DEBUG.model, **changes)), TrainingData(photos, None))


def everything(model, clips):
    source, context = model.source(clips, SOURCE, MASKS), model.context(clips, MASKS)
    return source, context, model.predict_same(source, MASKS), model.predict_across(source, context, OFFSETS, MASKS)


@given(st.integers(0, 999), st.sampled_from([(14, 4), (8, 2)]))
def test_seen_and_asked_patches_never_meet(seed, shape):
    masks = draw_masks(Dice(seed), 8, *shape)
    assert not (masks.visible[:, :, None] == masks.queries[:, None]).any()
    assert masks.visible.shape[1] > (10 if shape[0] == 14 else 4) and (masks.visible.diff() > 0).all()


@pytest.mark.parametrize("changes", [{}, AS_PUBLISHED])
def test_hidden_pixels_change_nothing_and_seen_ones_do(changes):
    seen = torch.zeros(2, 36, dtype=torch.bool).scatter(1, MASKS.visible, True).view(2, 1, 6, 6, 1)
    seen, model = seen.repeat_interleave(8, 2).repeat_interleave(8, 3), network(**changes)
    plain, hidden, shown = (everything(model, clips) for clips in (CLIPS, CLIPS.where(seen, 7), CLIPS.where(~seen, 7)))
    assert all(map(torch.equal, plain, hidden)) and not any(map(torch.equal, plain, shown))


def test_the_same_frame_prediction_ignores_the_other_frames():
    model, altered = network(), CLIPS.clone()
    altered[:, 2:] = 0
    (*_, same, across), (*_, same_again, across_again) = everything(model, CLIPS), everything(model, altered)
    assert torch.equal(same, same_again) and not torch.equal(across, across_again)


@pytest.mark.parametrize("variant", ["full", "no-offset", "source-stop-gradient", "zero-context"])
def test_the_switches_of_table_2(variant):
    source, context, _, across = everything(network(variant=variant), CLIPS)
    assert torch.allclose(across[:, 0], across[:, 1], atol=1e-6) == (variant in ("no-offset", "zero-context"))
    assert (torch.autograd.grad(across.sum(), source, allow_unused=True)[0] is None) == (
        variant == "source-stop-gradient"
    )
    assert bool(context.any()) != (variant == "zero-context")


@pytest.mark.parametrize("variant", Variant.__args__)
def test_every_variant_has_its_losses_and_the_target_gets_no_gradient(variant):
    losses = (one := recipe(variant=variant))(0, 0)
    sum(losses.values()).backward()
    assert ("same_frame" in losses, "cross_frame" in losses) == (
        variant != "cross-frame-only",
        variant != "same-frame-only",
    )
    assert one.model.student.embed.proj.weight.grad.any() and all(w.grad is None for w in one.model.target.parameters())


def test_the_target_trails_the_student(tmp_path):
    one = recipe()
    start = one.model.target.context.clone()
    train(one, DEBUG.loop, tmp_path, "cpu")
    assert 0 < (one.model.target.context - start).norm() < (one.model.student.context - start).norm()


def test_only_the_joint_readout_sees_order_and_an_image_is_a_clip_of_one_frame():
    model = network()
    assert torch.allclose(model.pooled(CLIPS, "independent"), model.pooled(CLIPS.flip(1), "independent"), atol=1e-6)
    assert not torch.allclose(model.pooled(CLIPS), model.pooled(CLIPS.flip(1)), atol=1e-5)
    assert torch.allclose(model.pooled(CLIPS[:, :1]), model.pooled(CLIPS[:, :1], "independent"), atol=1e-6)


def test_the_commands(counterflow, photos, videos, monkeypatch):
    counterflow(f"train w2rep {videos} --preset debug --out run")
    encode(Path("long.mp4"), np.concatenate([pan(1, seed=9).repeat(48, 0), pan(6, speed=(1, 1.5), seed=2)]))
    counterflow("w2rep embed long.mp4 --out a.npz")
    assert np.load("a.npz")["first_frame"].tolist() == [0, 48]
    counterflow("w2rep similar clip.mp4 --point 40,50 --out maps.png --model run")

    counterflow(f"w2rep search {videos}/2.mp4 {videos} long.mp4 --json hits.json")
    best, *rest = json.loads(Path("hits.json").read_text())
    assert (best["path"], best["frames"][0], len(rest)) == ("long.mp4", 48, 3) and Path("search.png").exists()

    Path("copy.mp4").write_bytes(Path("clip.mp4").read_bytes())
    counterflow("w2rep search clip.mp4 copy.mp4 --json hits.json")
    assert json.loads(Path("hits.json").read_text())[0]["similarity"] == pytest.approx(1)

    monkeypatch.setattr("counterflow.methods.w2rep.scores.score_order", lambda *given: score_order(*given[:2], 6))
    counterflow(f"w2rep score {photos} --count 32 --json scores.json --figure figure.png")
    trained, untrained = json.loads(Path("scores.json").read_text()).values()
    assert trained["pan_identification"] > 0.18 > untrained["pan_identification"]
    assert trained["pan_identification"] > 0.04 + max(
        trained["pan_with_wrong_offset"], trained["pan_with_other_context"]
    )
    assert trained["patch_followed"] > 0.9 > untrained["patch_followed"]
