import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from counterflow.layers.sampling import pixel_grid, sample_patches, window_offsets
from counterflow.synth.dice import Dice
from counterflow.synth.example import procedural_textures
from counterflow.synth.scenes import Scenes
from counterflow.synth.shapes import random_shapes

PHOTOS, SHAPES = procedural_textures(Dice(0), 6, 128), random_shapes(Dice(0), 16)
seeds = st.integers(0, 10_000)


def scenes(seed, times, count=2):
    return Scenes(Dice(seed), PHOTOS, SHAPES, torch.tensor([times] * count), (48, 64))


def read(maps, xy):
    """Bilinear values [B,...,C] of maps [B,H,W,C], by another road than the product's."""
    where = (xy + 0.5) / torch.tensor(maps.shape[2:0:-1]) * 2 - 1
    return F.grid_sample(maps.permute(0, 3, 1, 2), where, padding_mode="border", align_corners=False).permute(
        0, 2, 3, 1
    )


@given(seeds)
def test_a_visible_point_traced_back_returns_to_its_start(seed):
    scene, start = scenes(seed, [0.0, 0.3, 2.0]), Dice(seed).uniform(0, 47, 2, 50, 2)
    track, visible, _ = scene.trace(start, torch.zeros(2, 50, dtype=torch.long))
    back, _, _ = scene.trace(track[:, 2], torch.full((2, 50), 2))
    assert torch.allclose(track[:, 0], start, atol=1e-3)
    assert torch.allclose(back[:, 0][visible[:, 2]], start[visible[:, 2]], atol=1e-3)


def test_flow_and_visibility_explain_the_rendered_frames():
    scene = scenes(0, [0.0, 0.25], count=24)
    before, after = scene.render().float().unbind(1)
    uv, visible = scene.flow()

    def misfit(flow, where):
        return (read(after, pixel_grid(48, 64) + flow) - before).abs().mean(-1)[where].mean()

    assert 0.02 < (~visible).float().mean() < 0.4
    assert misfit(uv, visible) < 0.6 * misfit(0 * uv, visible)
    assert misfit(uv, visible) < 0.5 * misfit(uv, ~visible)
    for nudge in torch.tensor([[0.4, 0], [-0.4, 0], [0, 0.4], [0, -0.4]]):
        assert misfit(uv, visible) < misfit(uv + nudge, visible)


def test_the_seed_decides_the_scene():
    first, again, other = (scenes(seed, [0.0, 0.1]).render() for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@given(seeds, st.sampled_from([1, 2, 5]))
def test_patches_and_their_gradients_match_grid_sample(seed, size):
    rng = Dice(seed)
    maps, xy = rng.normal(3, 7, 9, 2).requires_grad_(), rng.uniform(-4, 12, 3, 2)
    ours = sample_patches(maps, torch.arange(3), xy, size)
    theirs = read(maps, xy[:, None, None] + window_offsets(size).view(size, size, 2))
    weights = rng.normal(*ours.shape)
    assert ours.detach().numpy() == pytest.approx(theirs.detach().numpy(), abs=1e-4)
    assert torch.allclose(*(torch.autograd.grad(patches, maps, weights)[0] for patches in (ours, theirs)), atol=1e-4)
