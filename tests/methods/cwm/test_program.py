import logging

import numpy as np
import pytest
import torch
from clips import pan, texture
from hypothesis import given
from hypothesis import strategies as st

import counterflow as cf
from counterflow.devices import seeded
from counterflow.methods.cwm.config import PredictorConfig, ProgramConfig
from counterflow.methods.cwm.masks import draw_masks, hide_around, mask_pixels
from counterflow.methods.cwm.network import CwmNetwork, build_predictor
from counterflow.methods.cwm.program import Program
from counterflow.synth.dice import Dice

SHAPES = {
    "vit": PredictorConfig(size=32, width=24, depth=2, heads=2, decoder_width=16, decoder_depth=2, decoder_heads=2),
    "transport": PredictorConfig(
        form="transport", size=32, patch=4, width=16, depth=1, decoder_width=16, decoder_depth=1
    ),
}
KINDS = ["factored", "tube", "random"]
SHIFT = np.array([7.5, -4.25])
A, B = texture(160, 200), texture(160, 200, SHIFT)
POINTS = np.array([(60.0, 50.0), (120.5, 90.25), (150.0, 120.0)])


def random_predictor(form):
    with seeded(1), torch.no_grad():
        predictor = build_predictor(SHAPES[form]).eval()
        for weight in predictor.parameters():  # some start at zero, which would hide a leak
            weight += 0.05 * torch.randn_like(weight)
    return predictor


@pytest.mark.parametrize("form", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_hidden_pixels_change_nothing_and_revealed_ones_do(form, kind):
    predictor, rng = random_predictor(form), Dice(0)
    frames, other = rng.normal(2, 3, 2, 3, 32, 32)
    hidden = draw_masks(rng, 3, predictor.config.grid, 0.75, kind)
    covered = mask_pixels(hidden, predictor.config.patch)
    first, same, changed = (
        predictor(torch.where(swap, other, frames), hidden) for swap in (covered & False, covered, ~covered)
    )
    assert torch.equal(first.frame, same.frame) and torch.equal(first.tokens, same.tokens)
    assert not torch.allclose(first.frame, changed.frame, atol=1e-3)
    assert not (first.frame * ~covered[:, 1]).any()


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_the_shortcuts_of_the_vit_change_nothing(kind):
    predictor, rng = random_predictor("vit"), Dice(0)
    inputs = rng.normal(3, 2, 3, 32, 32), draw_masks(rng, 3, 4, 0.75, kind)
    quick = predictor(*inputs)
    predictor.shortcuts = False
    torch.testing.assert_close(quick[:2], predictor(*inputs)[:2], atol=1e-5, rtol=0)


@given(st.integers(0, 999), st.integers(4, 20), st.floats(0.3, 0.98))
def test_each_kind_of_mask_hides_what_it_says(seed, grid, share):
    factored, tube, random = (draw_masks(Dice(seed), 8, grid, share, kind) for kind in KINDS)
    count = int(share * grid * grid)
    assert not factored[:, 0].any() and (factored[:, 1].sum((1, 2)) == count).all()
    assert torch.equal(tube[:, 0], tube[:, 1]) and (tube.sum((2, 3)) == count).all()
    assert not torch.equal(random[:, 0], random[:, 1]) and (random.sum((2, 3)) == count).all()


@given(st.integers(0, 999), st.integers(0, 7), st.integers(0, 7))
def test_hiding_the_guess_keeps_the_count(seed, x, y):
    masks = draw_masks(Dice(seed), 3, 8, 0.6)[None]
    edited = hide_around(masks, torch.tensor([[x, y]]), wholly=True)
    assert edited[0, :, 1, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].all()
    assert torch.equal(edited.sum((3, 4)), masks.sum((3, 4)))


def test_the_zooms_of_the_paper():
    network = CwmNetwork(random_predictor("vit"))
    program = Program(network, ProgramConfig(probe="red", zooms=4), torch.device("cpu"))
    assert program.crop_sizes((480, 854)) == [(480, 854), (480, 480), (360, 360), (270, 270), (202, 202)]


@pytest.mark.parametrize("options", ["", ":guess=fast", ":masks=4,zooms=1"])
def test_the_shipped_model_finds_a_known_shift(options):
    found = cf.match(A, B, POINTS, model=f"cwm-small{options}")
    assert found.visible.all() and np.abs(found.xy - POINTS - SHIFT).max() < 1.2


@pytest.mark.parametrize("options", ["probe=learned", "probe=red", "probe=green,square=5"])
def test_no_probe_is_off_centre(options):
    points = cf.grid(3, 100, 100) + 40
    assert np.abs((cf.match(A, A, points, model=f"cwm-small:{options}").xy - points).mean(0)).max() < 0.35


def test_a_point_that_leaves_the_picture_is_hidden():
    wide = texture(160, 260)
    found = cf.match(wide[:, :200], wide[:, 24:224], [(6, 80), (100, 80)], model="cwm-small")
    assert found.visible.tolist() == [False, True]


def test_points_that_are_covered_are_called_hidden_more_often():
    covered, points = B.copy(), cf.grid(3, 40, 40) + np.array([70, 60])
    covered[30:130, 50:150] = (200, 40, 40)
    assert cf.match(A, B, points, model="cwm-small").visible.all()
    assert cf.match(A, covered, points, model="cwm-small").visible.mean() < 0.5


def test_an_answer_depends_on_neither_the_other_points_nor_the_memory_budget():
    together = cf.match(A, B, POINTS, model="cwm-small:bfloat16=false,memory_mb=2000")
    alone = cf.match(A, B, POINTS[1:2], model="cwm-small:bfloat16=false,memory_mb=1")
    assert alone.xy == pytest.approx(together.xy[1:2], abs=0.01)


@pytest.mark.parametrize("chain", [False, True])
def test_tracks_run_both_ways_from_their_own_frames(chain):
    frames, queries = pan(4, 128, 160, speed=(3, -2)), np.array([(0, 60, 70), (2, 90, 50), (0, 100, 90)])
    tracks = cf.track(frames, queries, model=f"cwm-small:chain={chain}")
    truth = queries[:, 1:] + (np.arange(4)[:, None] - queries[:, 0])[..., None] * (3, -2)
    assert np.abs(tracks.xy - truth).max() < 1.5
    direct = cf.match(frames[0], frames[3], queries[:1, 1:], model="cwm-small").xy
    assert np.allclose(tracks.xy[3, 0], direct, atol=1e-3) != chain


def test_live_points_can_be_dropped():
    live = cf.Tracker("cwm-small")
    first, _ = live.add(POINTS[:2])
    live.step(A)
    live.drop(first)
    assert live.step(B).xy == pytest.approx(POINTS[1:2] + SHIFT, abs=1.2)


def test_dense_flow_and_the_warning_before_a_long_job(monkeypatch, caplog):
    model = cf.load_model("cwm-small:masks=1,zooms=0,hidden=0.8")
    model.flow_points = 20
    for name in ("LONG_SECONDS", "SAMPLE_SECONDS"):
        monkeypatch.setattr(f"counterflow.utils.progress.{name}", 0)
    with caplog.at_level(logging.WARNING):
        flow = cf.flow(A, B, model=model)
    assert np.median(flow.uv, (0, 1)) == pytest.approx(SHIFT, abs=1.5)
    assert [message.split("(")[1] for message in caplog.messages] == ["matches: 9)"]
    assert model.forecast.done == pytest.approx(9)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("cwm-small:masks=0", "masks must be at least 1"),
        ("cwm-small:masks=2.5", "whole number"),
        ("cwm-small:mask=2", "mask is not an option"),
        ("cwm-small:probe=blue", "learned or red or green"),
        ("cwm-small:hidden=nan", "hidden must be"),
        ("cwm-small:hidden=1", "below 1"),
        ("cwm-small:guess=nothing", "neither a file"),
        ("fast:masks=2", "takes no options"),
        ("dis:masks=2", "takes no options"),
        (None, "must be a name"),
    ],
)
def test_bad_options_are_named(model, cause):
    with pytest.raises(cf.InputError, match=cause):
        cf.load_model(model)
