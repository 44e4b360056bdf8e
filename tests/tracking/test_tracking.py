import numpy as np
import pytest
import torch
from clips import SHARED, encode, needs_shared, pan, texture
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import counterflow as cf
from counterflow.tracking.threads import prefetch

SPEED = np.array([1.5, -0.75])
POINTS = np.array([[40, 50], [64.25, 40.5], [80, 60]])
CLIP = pan(10)


def distance(a, b):
    return np.linalg.norm(a - b, axis=-1)


@pytest.mark.parametrize("model", ["fast", "dis", "lucas-kanade"])
def test_a_known_motion_is_followed_both_ways_from_any_frame(model):
    frames = np.array([0, 4, 9])
    tracks = cf.track(pan(10, 300, 400), np.column_stack([frames, POINTS]), model=model)
    truth = POINTS + (np.arange(10)[:, None] - frames)[..., None] * SPEED
    assert distance(tracks.xy, truth).max() < (0.3 if model == "fast" else 1)
    assert tracks.visible.all()
    assert (tracks.xy.dtype, tracks.visible.dtype, tracks.error.shape) == (np.float32, bool, (10, 3))


def test_frames_that_were_not_tracked_hold_nan():
    tracks = cf.track(CLIP, [(4, 50, 50)], backward=False)
    assert np.isnan(tracks.xy[:4]).all() and np.isnan(tracks.error[:4]).all() and not tracks.visible[:4].any()
    assert np.isfinite(tracks.xy[4:]).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64])
def test_a_query_comes_back_exactly(dtype):
    points = np.array([[0, 0, 0], [1, 127, 95], [2, 33.3, 47.7]]).astype(dtype)
    tracks = cf.track(CLIP[:3], points)
    assert np.array_equal(tracks.xy[[0, 1, 2], [0, 1, 2]], points[:, 1:].astype(np.float32))
    assert tracks.visible.diagonal().all() and not tracks.error.diagonal().any()


@settings(max_examples=12)
@given(length=st.integers(1, 3), height=st.integers(48, 90), width=st.integers(48, 90), grey=st.booleans())
def test_short_small_odd_and_grey_clips_work(length, height, width, grey):
    clip, start = pan(length, height, width), np.array([width, height]) / 2
    tracks = cf.track(clip[..., 0] if grey else clip, [start])
    assert distance(tracks.xy[:, 0], start + np.arange(length)[:, None] * SPEED).max() < 0.3


def test_float32_alone_gives_the_same_tracks(monkeypatch):
    usual = cf.track(CLIP, POINTS)
    monkeypatch.setattr("counterflow.devices.has_fast_bfloat16", lambda device: False)
    assert distance(cf.track(CLIP, POINTS).xy, usual.xy).max() < 0.05


def test_the_smallest_picture_gives_finite_answers():
    assert np.isfinite(cf.track(pan(3, 8, 9), [(4, 4)]).xy).all()
    assert np.isfinite(cf.flow(*np.zeros((2, 8, 9), np.uint8)).uv).all()


@pytest.fixture
def use_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def four_threads(use_threads):
    use_threads(4)
    yield
    assert torch.get_num_threads() == 4


@needs_shared
@pytest.mark.parametrize("jolt", [10, 30, 90])
def test_points_settle_after_the_camera_is_jolted(jolt):
    still = next(cf.open_video(SHARED / "data/videos/bedroom.mp4").frames(size=(760, 440))).rgb
    start = cf.grid(8, 400, 360) + np.array([120, 0])
    tracks = cf.track([still[:360, left : left + 540] for left in [0] * 3 + [jolt] * 8], start)
    assert (tracks.visible[-3:] & (distance(tracks.xy[-3:], start - (jolt, 0)) < 2)).mean() > 0.97


def test_calls_that_overlap_leave_torchs_threads_as_they_were(four_threads):
    first, second = (prefetch(iter(()), str, share_cores=True) for _ in range(2))
    first.__enter__(), second.__enter__()
    assert torch.get_num_threads() == 1
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert torch.get_num_threads() == 4


@pytest.mark.parametrize("frames", [2, None, slice(0, 2), (0, 1, 2), (2, 1), (0.5, 2)])
def test_a_bad_range_of_frames_is_refused_in_words(frames):
    with pytest.raises(cf.InputError, match="frames must"):
        cf.track(CLIP, POINTS, frames=frames)


def test_a_track_does_not_depend_on_the_other_points(four_threads):
    crowd = np.concatenate([cf.grid(18, 128, 96), POINTS])
    alone, among = cf.track(CLIP, POINTS), cf.track(CLIP, crowd)
    assert distance(alone.xy, among.xy[:, -3:]).max() < 0.01


def test_bfloat16_gives_nearly_the_same_tracks(monkeypatch):
    answers = []
    for fast in (False, True):
        monkeypatch.setattr("counterflow.devices.has_fast_bfloat16", lambda device, fast=fast: fast)
        answers.append(cf.track(CLIP[:3], POINTS, device="cpu").xy)
    assert 0 < distance(*answers).max() < 0.05


def test_a_large_picture_is_answered_in_its_own_pixels_to_a_tenth():
    shift, points = np.array([20.25, -7.25]), cf.grid(5, 1500, 700) + 200
    found = cf.match(texture(1080, 1920), texture(1080, 1920, shift), points)
    assert np.median(distance(found.xy, points + shift)) < 0.1


def test_a_jump_past_the_search_window_is_found():
    shift, points = np.array([170, 60]), cf.grid(4, 120, 100) + 40
    found = cf.match(texture(320, 400), texture(320, 400, shift), points)
    assert np.mean((distance(found.xy, points + shift) < 0.5) & found.visible) > 0.8


def test_a_covered_point_is_hidden_and_then_found_again():
    clip = pan(12, speed=(1, 0))
    clip[4:8, 25:75, 45:95] = texture(50, 50, seed=5)
    tracks = cf.track(clip, [(64, 50)])
    assert tracks.visible[:, 0].tolist() == [True] * 4 + [False] * 4 + [True] * 4
    assert distance(tracks.xy[-1, 0], (75, 50)) < 0.3
    assert tracks.error[4:8].min() > tracks.error[1:4].max()


def test_a_point_that_leaves_stays_hidden():
    wide = texture(96, 400)
    tracks = cf.track([wide[:, 4 * time : 4 * time + 128] for time in range(40)], [(22, y) for y in (20, 48, 70)])
    assert tracks.visible[:5].all() and not tracks.visible[6:].any()


def test_still_things_stay_still():
    noise = np.random.default_rng(0).normal(0, 4, (150, 64, 64, 3))
    points = cf.grid(3, 64, 64)
    tracks = cf.track((texture(64, 64) + noise).clip(0, 255).astype(np.uint8), points)
    assert distance(tracks.xy, points).max() < 0.5 and tracks.visible.all()


def test_a_file_gives_its_own_times_unless_told_otherwise(tmp_path):
    path = encode(tmp_path / "a.mp4", CLIP[:4], stamps=[0, 40, 200, 240])
    assert cf.track(path, POINTS).time == pytest.approx([0, 0.04, 0.2, 0.24])
    assert cf.track(path, POINTS, fps=100).time == pytest.approx([0, 0.01, 0.02, 0.03])


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([(128, 5)], "outside the 128x96"),
        ([(5, -1)], "outside"),
        ([(10, 5, 5)], "frames 0 to 9"),
        ([(-1, 5, 5)], "whole numbers"),
        ([(0.5, 5, 5)], "whole numbers"),
        ([(np.nan, 5)], "not finite"),
        ([], "no points"),
        ([(1, 2, 3, 4)], "shaped"),
        ([(1, 2), (3,)], "shaped"),
        (np.zeros((100_001, 2)), "too many"),
    ],
)
def test_bad_points_are_named(points, cause):
    with pytest.raises(cf.InputError, match=cause):
        cf.track(CLIP, points)


def test_live_tracking_equals_tracking_the_clip(use_threads):
    use_threads(1)  # track halves the count, and rounding varies with it
    live, buffer = cf.Tracker(), np.empty_like(CLIP[0])
    live.add(POINTS)
    answers = []
    for frame in CLIP:
        buffer[:] = frame
        answers.append(live.step(buffer).xy)
    assert np.array_equal(answers, cf.track(CLIP, POINTS).xy)


def test_points_can_be_added_dropped_and_reset_at_any_time():
    live = cf.Tracker()
    assert live.step(CLIP[0]).xy.shape == (0, 2)
    first = live.add(POINTS[:2])
    live.step(CLIP[1])
    second = live.add(POINTS[2])
    live.drop(first[0])
    found = live.step(CLIP[2])
    assert live.ids.tolist() == [first[1], second[0]]
    assert distance(found.xy, POINTS[1:] + np.outer([2, 1], SPEED)).max() < 0.2
    live.drop(live.ids)
    assert len(live.step(CLIP[3]).xy) == 0
    live.add(POINTS[0])
    assert distance(live.step(CLIP[4]).xy, POINTS[0] + SPEED) < 0.2
    with pytest.raises(cf.InputError, match="reset"):
        live.step(texture(64, 64))
    with pytest.raises(cf.InputError, match="no point has the id"):
        live.drop(first[0])
    live.reset()
    assert len(live.step(texture(64, 64)).xy) == 0


def test_flow_is_dense_and_marks_what_leaves(tmp_path):
    Image.fromarray(texture(75, 101)).save(tmp_path / "a.png")
    flow = cf.flow(tmp_path / "a.png", texture(75, 101, (6.25, 0)))
    assert flow.uv.shape == (75, 101, 2) and flow.error.shape == (75, 101)
    assert distance(flow.uv[:, :85], (6.25, 0)).mean() < 0.1
    assert flow.visible[2:-2, :85].mean() > 0.99 and flow.visible[:, -4:].mean() < 0.1


def test_equal_frames_have_no_flow():
    assert np.abs(cf.flow(CLIP[0], CLIP[0]).uv).max() < 0.1


def test_pictures_of_different_sizes_are_refused():
    with pytest.raises(cf.InputError, match="differ in size"):
        cf.match(texture(64, 64), texture(64, 65), [(5, 5)])


def test_a_mask_drops_the_points_that_it_marks_and_is_not_read_as_ids():
    live = cf.Tracker("no-motion")
    live.add([(10, 10), (20, 20), (30, 30)])
    live.drop([False, False, False])
    live.drop(np.array([False, False, True]))
    assert live.ids.tolist() == [0, 1]
    with pytest.raises(cf.InputError, match="each of the 2 points"):
        live.drop([True])
