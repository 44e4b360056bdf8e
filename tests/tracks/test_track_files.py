"""Tracks out: our own formats load back whole, and other tools' are read by readers that are not ours."""

import csv
import os
import random
import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sleap_io
from clips import encode, pan
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import counterflow as cf
from counterflow.tracks.formats import FORMATS
from counterflow.tracks.points import as_points
from counterflow.tracks.points_file import read_points

NAMES = ["=1+1", '<img onerror="x">, & é']


@pytest.fixture(scope="module")
def tracks():
    """The first point is corrected on frame 3 and hidden on frame 2. The second starts on frame 1."""
    points = {NAMES[0]: [(0, 10.123457, 20), (3, 12, 21)], NAMES[1]: (1, 30, 40)}
    tracks = cf.track(pan(5), points, backward=False, model="no-motion", fps=30_000 / 1001)
    tracks.visible[2, 0], tracks.error[4] = False, 4
    return tracks


def assert_same(loaded, tracks):
    for name in ("xy", "visible", "error", "time"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(tracks, name), strict=True)
    np.testing.assert_array_equal(np.column_stack(loaded.points.anchors), np.column_stack(tracks.points.anchors))
    assert loaded.points.names == tracks.points.names
    assert (loaded.size, loaded.raster, loaded.has_clock) == (tracks.size, tracks.raster, tracks.has_clock)


@pytest.mark.parametrize("name", ["a.CSV", "a.npz"])
def test_our_own_formats_load_back_whole(tmp_path, tracks, name):
    tracks.save(tmp_path / name)
    assert_same(cf.Tracks.load(tmp_path / name), tracks)


@given(st.lists(st.text("=+-@',;\"|é a1", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4, unique=True))
def test_any_names_load_back(tmp_path_factory, names):
    tracks = cf.track(np.zeros((2, 8, 8), np.uint8), dict.fromkeys(names, (1, 1)), model="no-motion")
    tracks.save(path := tmp_path_factory.mktemp("names") / "a.csv")
    assert cf.Tracks.load(path).points.names == tuple(names)


def test_saved_tracks_serve_as_points(tmp_path, tracks):
    tracks.save(tmp_path / "a.csv")
    assert_same(replace(tracks, points=read_points(tmp_path / "a.csv")), tracks)


def test_csv_has_a_row_for_each_frame_and_point(tmp_path, tracks):
    tracks.save(tmp_path / "a.csv")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines()))
    assert [(row["frame"], row["name"]) for row in rows] == [(t, n) for t in "01234" for n in ("'=1+1", NAMES[1])]
    assert [row["visible"] + row["query"] for row in rows[:8]] == ["11", "00", "10", "11", "00", "10", "11", "10"]
    assert rows[1]["x"] == ""


def test_a_csv_that_a_spreadsheet_sorted_and_saved_again_is_the_same(tmp_path, tracks):
    tracks.save(tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv", dtype={"time": str}).sort_values("name").rename(columns=str.upper)
    table.to_csv(tmp_path / "b.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    assert_same(cf.Tracks.load(tmp_path / "b.csv"), tracks)


@pytest.mark.parametrize("index", [False, True])
def test_what_pandas_saves_loads_back_and_serves_as_points(tmp_path, tracks, index):
    tracks.to_pandas().to_csv(tmp_path / "a.csv", index=index)
    assert_same(cf.Tracks.load(tmp_path / "a.csv"), tracks)
    assert_same(replace(tracks, points=read_points(tmp_path / "a.csv")), tracks)
    assert_same(replace(tracks, points=as_points(tracks.to_pandas())), tracks)


def test_an_ordinary_videos_csv_has_no_optional_columns(tmp_path, tracks):
    tracks.save(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8").startswith("frame,time,name,x,y,visible,error,query,width,height\n")


def test_files_of_release_0_1_open(tmp_path):
    rows = "frame,time,name,x,y,visible,error,query\n0,0.000000,'=a,,,0,,0\n1,0.040000,'=a,3.5,4.0,1,0.0,1\n"
    (tmp_path / "a.csv").write_text(rows)
    xy, error = np.float32([[[np.nan] * 2], [[3.5, 4]]]), np.float32([[np.nan], [0]])
    tracks = cf.Tracks(xy, error == 0, error, np.array([0, 0.04]), as_points({"=a": (1, 3.5, 4)}), (16, 8))
    arrays = {name: getattr(tracks, name) for name in ("xy", "visible", "error", "time", "size")}
    np.savez(tmp_path / "a.npz", format_version=1, names=["=a"], query_frame=[1], **arrays)
    assert_same(cf.Tracks.load(tmp_path / "a.npz"), tracks)
    assert_same(cf.Tracks.load(tmp_path / "a.csv"), replace(tracks, size=None))
    cf.render(np.zeros((2, 8, 16), np.uint8), tmp_path / "a.csv", tmp_path / "a.mp4")


def test_pandas_reads_the_deeplabcut_export(tmp_path, tracks):
    tracks.save(tmp_path / "a.csv", "deeplabcut")
    table = pd.read_csv(tmp_path / "a.csv", header=[0, 1, 2], index_col=0)
    assert table.columns.names == ["scorer", "bodyparts", "coords"] and table.index.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(table["counterflow", NAMES[1]][["x", "y"]], tracks.xy[:, 1])
    assert table["counterflow", "'=1+1", "likelihood"].iloc[[0, 2, 4]].tolist() == [1, 0, 0.5]


def test_sleap_io_reads_the_sleap_export(tmp_path, tracks):
    tracks.save(tmp_path / "a.csv", "sleap")
    labels = sleap_io.load_csv(str(tmp_path / "a.csv"), format="sleap")
    order = [labels.skeleton.node_names.index(name) for name in ("'=1+1", NAMES[1])]
    read = np.stack([frame.instances[0].numpy()[order] for frame in labels])
    assert [frame.frame_idx for frame in labels] == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(read, np.where(tracks.visible[..., None], tracks.xy, np.nan))


def test_cvat_shapes_are_key_frames_and_a_run_ends_outside(tmp_path, tracks):
    leaving = replace(tracks, xy=tracks.xy.copy())
    leaving.xy[3:, 1] = 500
    leaving.save(tmp_path / "a.xml")
    first, second = ET.parse(tmp_path / "a.xml").findall("track")
    assert first.get("label") == second.get("label") == "point"
    for track, name in zip((first, second), NAMES, strict=True):
        assert {shape.findtext("attribute[@name='name']") for shape in track} == {name}
    assert [shape.get("occluded") + shape.get("keyframe") for shape in first] == ["01", "01", "11", "01", "01"]
    assert [(shape.get("frame"), shape.get("outside")) for shape in second] == [("1", "0"), ("2", "0"), ("3", "1")]
    assert second[0].get("points") == "30.500,40.500"


def test_after_effects_keyframes(tmp_path, tracks):
    tracks.save(tmp_path / "both.txt")
    assert (tmp_path / "both.txt").read_text().count("Feature Center") == 2
    cf.track(pan(2), [(3, 4)], model="no-motion", fps=30_000 / 1001).save(tmp_path / "one.txt")
    title, settings, keys, end = (tmp_path / "one.txt").read_text().split("\n\n")
    assert (title, end) == ("Adobe After Effects 6.0 Keyframe Data", "End of Keyframe Data\n")
    assert settings.startswith("\tUnits Per Second\t29.97\n\tSource Width\t128\n\tSource Height\t96")
    assert keys.splitlines()[::3] == ["Transform\tPosition", "\t1\t3.500\t4.500\t0"]


def after_effects_rate(tracks, folder):
    tracks.save(folder / "keys.txt")
    return float((folder / "keys.txt").read_text().split("Units Per Second")[1].split()[0])


@pytest.mark.parametrize("name", ["a.csv", "a.npz"])
@pytest.mark.parametrize(("source", "fps", "rate"), [("file", None, 1), ("array", 1, 1), ("array", None, 25)])
def test_after_effects_tells_one_frame_a_second_from_no_clock(tmp_path, name, source, fps, rate):
    video = encode(tmp_path / "a.mp4", pan(3), stamps=[0, 1000, 2000]) if source == "file" else pan(3)
    tracks = cf.track(video, [(3, 4)], model="no-motion", fps=fps)
    tracks.save(tmp_path / name)
    assert after_effects_rate(tracks, tmp_path) == after_effects_rate(cf.Tracks.load(tmp_path / name), tmp_path) == rate


@pytest.mark.parametrize("kept", [[3, 4, 8], [0, 3, 9], [3]])
@pytest.mark.parametrize(("fps", "rate"), [(30, 30), (1, 1), (None, 25)])
def test_dropped_rows_do_not_change_after_effects_rate(tmp_path, kept, fps, rate):
    table = cf.track(np.zeros((10, 8, 8), np.uint8), [(3, 4, 4)], model="no-motion", fps=fps).to_pandas()
    table.iloc[kept].to_csv(tmp_path / "a.csv")
    assert after_effects_rate(cf.Tracks.load(tmp_path / "a.csv"), tmp_path) == rate


def test_after_effects_numbered_points_are_matched_to_their_names(tmp_path, tracks, caplog):
    tracks.save(tmp_path / "a.txt")
    assert "Track Point #1 is '=1+1'" in caplog.text


@pytest.mark.parametrize("name", [name for name, form in FORMATS.items() if form.suffix in (".csv", ".txt")])
def test_no_cell_of_an_export_is_a_formula(tmp_path, tracks, name):
    tracks.save(path := tmp_path / f"a{FORMATS[name].suffix}", name)
    assert not [cell for row in csv.reader(path.read_text("utf-8").splitlines()) for cell in row if cell[:1] == "="]


def test_arrays_for_napari_and_pandas(tracks):
    assert tracks.to_napari()[[2, 4]].tolist() == [[0, 3, 21, 12], [1, 1, 40, 30]]
    assert tracks.to_pandas().query("query")[["frame", "name", "x"]].values.tolist()[1:] == [
        [1, NAMES[1], 30],
        [3, "=1+1", 12],
    ]


def test_saved_tracks_are_drawn_charted_and_converted(counterflow):
    counterflow("track clip.mp4 --auto 5 --frames 1:3 --out a.csv")
    counterflow("render clip.mp4 a.csv --out a.mp4 --frames 1:3 --plot plot.png")
    counterflow("convert a.csv --out a.npz")
    tracks = cf.Tracks.load("a.npz")
    assert np.isnan(tracks.xy[:, 0, 0]).tolist() == [True, False, False, True] and tracks.time[3] == pytest.approx(0.12)
    assert np.nanmedian(tracks.speed()) == pytest.approx(25 * np.hypot(1.5, 0.75), rel=0.1)
    assert cf.open_video("a.mp4").count_frames() == 2 and np.asarray(Image.open("plot.png")).std() > 10


def test_a_size_that_a_spreadsheet_gave_decimals_still_loads(tmp_path):
    (tmp_path / "a.csv").write_text("frame,time,name,x,y,visible,error,query,width,height\n0,0,a,1,1,1,0,1,64.0,48.0")
    assert cf.Tracks.load(tmp_path / "a.csv").size == (64, 48)


@pytest.mark.parametrize("name", ["points.csv", "a.csv", "a.npz", "a.flo", "a.png", "a.safetensors"])
def test_a_mangled_file_is_read_or_refused_in_words(tmp_path, tracks, name):
    from clips import SHIPPED

    from counterflow.tracks.flow_files import read_flow

    path, rng = tmp_path / name, random.Random(0)
    if name == "points.csv":
        read, _ = read_points, path.write_text("name,frame,x,y\nnose,0,1.5,2\ntail,3,4,5.25\n")
    elif name == "a.safetensors":
        read, _ = cf.load_model, path.write_bytes(SHIPPED["fast"].read_bytes())
    elif name in ("a.flo", "a.png"):
        read, _ = read_flow, cf.Flow(np.ones((4, 4, 2), np.float32), None, None).save(path)
    else:
        read, _ = cf.Tracks.load, tracks.save(path)
    whole, refused = path.read_bytes(), 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 60))):
        mangled = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            mangled[rng.randrange(min(len(whole), 2500))] = rng.choice([*b'019-e,"\n[{', rng.randrange(256)])
        path.write_bytes(mangled)
        try:
            read(path)
        except cf.InputError:
            refused += 1
    assert refused
