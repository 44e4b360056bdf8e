"""What a long track meets: turns, fine patterns, look-alikes and slow change. A lost point must not be vouched for."""

import numpy as np
import pytest
import torch
from clips import texture
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import counterflow as cf
from counterflow.methods.fast.camera import camera_shift, phase_spectrum
from counterflow.methods.fast.network import only_frame
from counterflow.methods.fast.rotation import crop_queries, rotated_view
from counterflow.methods.fast.verification import ANGLES, polar_patches, rotated_similarity

X, Y = np.meshgrid(np.arange(256), np.arange(256))


def distance(a, b):
    return np.linalg.norm(a - b, axis=-1)


def spots(centres):
    glow = sum(np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 8) for x, y in centres)
    return (20 + 200 * glow).astype(np.uint8)


def test_points_are_held_through_a_whole_turn():
    picture, degrees = Image.fromarray(texture(256, 256)), np.arange(0, 361, 6)
    clip = [np.asarray(picture.rotate(-angle, Image.Resampling.BICUBIC)) for angle in degrees]
    turned = np.exp(1j * np.radians(degrees))[:, None] * np.array([30, 40j, -20 - 25j, 15 - 45j])
    truth = 127.5 + np.stack([turned.real, turned.imag], -1)
    tracks = cf.track(clip, truth[0])
    assert tracks.visible.all() and distance(tracks.xy, truth).max() < 1


@given(st.integers(0, 3), st.integers(40, 80), st.integers(40, 80))
def test_rings_name_the_angle_of_a_turn(quarters, x, y):
    picture, xy = torch.tensor(texture(121, 121)), complex(x - 60, y - 60) * 1j**quarters
    before = polar_patches(picture[None], torch.tensor([[x, y]]).float())
    after = polar_patches(picture.rot90(-quarters)[None], torch.tensor([[xy.real, xy.imag]]) + 60)
    best, turn = rotated_similarity(before, after).max(1)
    assert best == pytest.approx(1, abs=1e-3) and turn == quarters * ANGLES / 4


@pytest.mark.parametrize("quarters", [0, 1])
def test_a_rotated_view_is_the_view_in_the_rotated_picture(quarters):
    model, picture, middle = cf.load_model(device="cpu"), texture(256, 256), torch.tensor([[255.5, 255.5]])
    before, after = (model.encode(np.ascontiguousarray(np.rot90(picture, -k))).pyramid for k in (0, quarters))
    cells, _, patches = rotated_view(model.network, crop_queries(before, middle), torch.tensor([quarters * np.pi / 2]))
    true_cells, _, true_patches = model.network.describe(after, only_frame(middle), middle)
    assert torch.cosine_similarity(cells, true_cells, -1).mean() > 0.9 and (patches - true_patches).abs().max() < 3


@given(st.integers(-60, 60), st.integers(-40, 40))
def test_the_cameras_shift_is_measured_and_a_cut_has_none(dx, dy):
    pictures = texture(256, 320), texture(256, 320, (dx, dy)), texture(256, 320, (dx, dy), seed=1)
    first, moved, other = (phase_spectrum(torch.tensor(picture)[None]) for picture in pictures)
    assert camera_shift(first, moved).tolist() == pytest.approx([dx, dy], abs=1.5)
    assert camera_shift(first, other) is None


def test_a_fine_checkerboard_is_not_taken_a_square_off():
    moves = np.arange(12)[:, None] * [1.3, 0.6]
    boards = [np.sin((X - dx) * np.pi / 6) * np.sin((Y - dy) * np.pi / 6) for dx, dy in moves]
    start = cf.grid(4, 128, 128) + 50
    tracks = cf.track([(128 + 100 * np.tanh(3 * board)).astype(np.uint8) for board in boards], start)
    assert distance(tracks.xy, start + moves[:, None]).max() < 1


def test_a_spot_that_blinks_is_hidden_and_not_taken_for_its_neighbour():
    neighbours = [(150, 90), (60, 170), (190, 180), (130, 140)]
    lit = np.array([True] * 3 + [False] * 6 + [True] * 4)
    tracks = cf.track([spots(neighbours + [(80, 80)] * on) for on in lit.tolist()], [(80, 80)])
    assert tracks.visible[:, 0].tolist() == lit.tolist() and distance(tracks.xy[lit], 80).max() < 1


def test_error_grows_when_a_point_no_longer_looks_like_its_query():
    first, second, points = texture(96, 96), texture(96, 96, seed=1), cf.grid(3, 96, 96)
    steady = cf.track([first] * 60, points)
    fading = cf.track(
        [(first + t * (second - first.astype(float))).astype(np.uint8) for t in np.linspace(0, 1, 60)], points
    )
    assert steady.error[-1].max() < 2 * steady.error[1].max()
    assert np.median(fading.error[-1]) > 5 * np.median(fading.error[5])
