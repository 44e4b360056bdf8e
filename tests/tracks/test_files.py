import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import counterflow as cf
from counterflow.drawing.trails import draw_tracks
from counterflow.drawing.wheel import draw_flow
from counterflow.tracks.flow_files import read_flow
from counterflow.utils.files import atomic_folder, atomic_path


def test_good_points_are_corners_and_keep_to_a_mask():
    picture = np.zeros((96, 128), np.uint8)
    picture[20:60, 30:100] = 200
    corners = np.array([[29.5, 19.5], [99.5, 19.5], [29.5, 59.5], [99.5, 59.5]])
    found = cf.good_points(picture, 10)
    assert len(found) == 4 and np.linalg.norm(found[:, None] - corners, axis=-1).min(0).max() < 3
    assert (cf.good_points(picture, 10, np.tile(np.arange(128) < 64, (96, 1)))[:, 0] < 64).tolist() == [True, True]
    with pytest.raises(cf.InputError, match="plain"):
        cf.good_points(0 * picture)


def make_flow(uv):
    return cf.Flow(uv.astype(np.float32), np.ones(uv.shape[:2], bool), np.zeros(uv.shape[:2], np.float32))


@given(seed=st.integers(0, 999), height=st.integers(1, 20), width=st.integers(1, 20))
def test_flow_files_are_read_back_by_us_and_by_opencv(tmp_path_factory, seed, height, width):
    folder = tmp_path_factory.mktemp("flow")
    flow = make_flow(np.random.default_rng(seed).uniform(-500, 500, (height, width, 2)))
    flow.save(folder / "a.flo")
    flow.save(folder / "a.png")
    assert np.array_equal(read_flow(folder / "a.flo"), flow.uv)
    assert np.array_equal(cv2.readOpticalFlow(str(folder / "a.flo")), flow.uv)
    assert np.abs(read_flow(folder / "a.png") - flow.uv).max() <= 1 / 128
    valid, v, u = cv2.imread(str(folder / "a.png"), cv2.IMREAD_UNCHANGED).transpose(2, 0, 1)
    assert valid.all() and np.abs((np.dstack([u, v]) - 32768.0) / 64 - flow.uv).max() <= 1 / 128


def test_flow_too_long_for_kitti_is_refused(tmp_path):
    with pytest.raises(cf.InputError, match="512"):
        make_flow(np.full((2, 2, 2), 600)).save(tmp_path / "a.png")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.flo", "a.png"])
@pytest.mark.parametrize("kept", [0, 5, 50])
def test_a_cut_flow_file_is_refused(tmp_path, name, kept):
    make_flow(np.random.default_rng(0).normal(size=(9, 9, 2))).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(cf.InputError, match="damaged"):
        read_flow(path)


def test_the_colour_wheel_is_middleburys():
    uv = np.array([[[1, 0], [0, 1], [-1, 0], [0, -1], [0, 0]]], np.float32)
    expected = [[255, 0, 0], [255, 229, 0], [0, 209, 255], [88, 0, 255], [255, 255, 255]]
    assert draw_flow(uv, scale=1)[0] == pytest.approx(np.array(expected), abs=1)
    assert draw_flow(0.05 * uv).min() > 245


@pytest.mark.parametrize("value", [True, np.uint8(1), np.uint8(255), 0.5])
def test_a_mask_of_any_type_keeps_what_is_not_zero(value):
    mask = np.tile(np.arange(128) < 64, (96, 1)) * value
    assert cf.grid(2, 128, 96, mask).tolist() == [[31.5, 23.5], [31.5, 71.5]]


def test_dots_are_drawn_where_the_points_are():
    video = cf.open_video(np.zeros((2, 360, 400, 3), np.uint8))
    tracks = cf.track(video, [(1, 100, 200)], model="no-motion", backward=False)
    before, after = (frame.rgb.sum(-1) for frame in draw_tracks(video, tracks))
    assert not before.any()
    assert np.average(np.argwhere(after), 0, after[after > 0]) == pytest.approx([200, 100], abs=0.4)


def test_a_failed_write_leaves_things_as_they_were(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with (
        pytest.raises(KeyboardInterrupt),
        atomic_path(tmp_path / "a.csv") as file,
        atomic_folder(tmp_path / "b") as folder,
    ):
        file.write_text("new")
        (folder / "c").touch()
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "old"}
