import torch
from hypothesis import given
from hypothesis import strategies as st

from counterflow.layers.sampling import sample_patches
from counterflow.synth.bodies import BodyScenes
from counterflow.synth.dice import Dice
from counterflow.synth.example import procedural_textures

PHOTOS = procedural_textures(Dice(0), 6, 128)


def bodies(seed, times, count=2):
    scenes, first = BodyScenes(Dice(seed), PHOTOS, torch.tensor([times] * count), 64), torch.zeros(count, 80).long()
    return scenes, scenes.sample_points(first), first


@given(st.integers(0, 10_000))
def test_a_track_starts_at_its_query(seed):
    scenes, start, first = bodies(seed, [0.0, 0.3, 2.0])
    track, visible, _ = scenes.trace(start, first)
    assert track.isfinite().all() and visible[:, 0].all() and torch.allclose(track[:, 0], start, atol=0.05)


def test_tracks_and_visibility_explain_the_rendered_frames():
    scenes, start, first = bodies(0, [0.0, 0.25], count=48)
    frames, (track, visible, layer) = scenes.render(), scenes.trace(start, first)

    def colours(time, xy):
        return sample_patches(frames[:, time], torch.arange(48).repeat_interleave(80), xy.flatten(0, 1), 1).view(
            48, 80, 3
        )

    def misfit(xy, where):
        return (colours(1, xy) - colours(0, start)).abs().mean(-1)[where & (layer > 0)].mean()

    shows = visible[:, 1]
    assert 0.02 < (~shows).float().mean() < 0.5
    assert misfit(track[:, 1], shows) < 0.6 * min(misfit(start, shows), misfit(track[:, 1], ~shows))


def test_the_seed_decides_the_scene():
    first, again, other = (bodies(seed, [0.0, 0.1])[0].render() for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
