"""DeepLabCut and SLEAP, in and out: the right video, the right crop, and the pixels that OpenCV decodes."""

import xml.etree.ElementTree as ET
from contextlib import closing
from fractions import Fraction

import cv2
import numpy as np
import pandas as pd
import pytest
import sleap_io
from clips import encode
from PIL import Image

import counterflow as cf
from counterflow.tracks.points_file import read_points
from counterflow.viewer.workbench import Workbench

LABELS = """scorer,,,me,me,me,me
bodyparts,,,nose,nose,tail,tail
coords,,,x,y,x,y
labeled-data,cage,img003.png,1.5,2,,
labeled-data,cage,img010.png,3,4,5,6
"""


def spot_video(path, degrees=0, mirror=False, aspect=1):
    def prepare(stream):
        stream.set_display_rotation(degrees, hflip=mirror)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)

    frames = np.zeros((4, 64, 96, 3), np.uint8)
    frames[:, 10:14, 20:24] = 255
    return encode(path, frames, prepare=prepare)


def spot(picture):
    return np.argwhere(picture[..., 0] > 128).mean(0)[::-1]


def project(folder, xy, image=None, crop=None):
    """A DeepLabCut project that labels frame 3 of cage."""
    (images := folder / "labeled-data/cage").mkdir(parents=True)
    header = "scorer,,,me,me\nbodyparts,,,nose,nose\ncoords,,,x,y\n"
    (images / "CollectedData_me.csv").write_text(f"{header}labeled-data,cage,img003.png,{xy[0]},{xy[1]}")
    if image:
        Image.new("RGB", image).save(images / "img003.png")
    if crop:
        sets = f"  pen.mp4:\n    crop: 1, 57, 1, 45\n  ? C:\\my videos\\cage.avi\n  : crop: {crop}\n"
        (folder / "config.yaml").write_text(f"video_sets:\n{sets}")
    return images / "CollectedData_me.csv"


@pytest.fixture(scope="module")
def cage(tmp_path_factory):
    return cf.open_video(spot_video(tmp_path_factory.mktemp("cage") / "cage.mp4"))


@pytest.mark.parametrize(
    "text",
    [
        LABELS,
        "Mouse 7\n" + LABELS.replace(",", ";").replace("1.5", "1,5").replace("\n", "\r\n").replace("coords", "COORDS"),
        LABELS.replace(",,,", ",").replace("data,cage,", "data\\cage\\"),
        LABELS + "labeled-data,other,img001.png,9,9,9,9\n",
    ],
)
def test_deeplabcut_labels_become_anchors(tmp_path, cage, text):
    (tmp_path / "labels.csv").write_text(text)
    points = read_points(tmp_path / "labels.csv", video=cage)
    assert points.names == ("nose", "tail")
    assert np.column_stack(points.anchors).tolist() == [[0, 3, 1.5, 2], [0, 10, 3, 4], [1, 10, 5, 6]]


def test_deeplabcut_labels_of_several_animals_keep_them_apart(tmp_path):
    (tmp_path / "labels.csv").write_text(
        LABELS.replace("bodyparts,,,nose,nose,tail,tail", "individuals,,,a,a,b,b\nbodyparts,,,nose,nose,nose,nose")
    )
    assert read_points(tmp_path / "labels.csv").names == ("a/nose", "b/nose")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", LABELS.replace("cage", "pen"), r"labels pen, and not .*cage\.mp4"),
        ("a.csv", LABELS.replace("cage", "cage.2"), r"labels cage\.2, and not"),
        ("a.csv", "scorer,a,a,a\nbodyparts,b,b,b\ncoords,x,y,likelihood\n0,1,2,1", "predictions"),
        ("a.000_pen.analysis.csv", "track,frame_idx,instance.score,a.x,a.y\n,0,,1,2", "labels pen, and not"),
        ("a.csv", "track,frame_idx,instance.score,a.x,a.y\n,0,0.9,1,2", "predictions"),
        ("a.slp", "\x89HDF", "SLEAP project"),
    ],
)
def test_labels_that_cannot_be_used_name_the_cause(tmp_path, cage, name, text, cause):
    (tmp_path / name).write_bytes(text.encode("latin-1"))
    with pytest.raises(cf.InputError, match=cause):
        read_points(tmp_path / name, video=cage)


@pytest.mark.parametrize(
    ("image", "crop", "expected"),
    [
        ((56, 44), "40, 96, 20, 64", [45, 26]),
        ((56, 44), "40, 500, 20, 500", [45, 26]),
        ((96, 64), "40, 96, 20, 64", [5, 6]),  # configured, but not applied
        (None, "0, 96, 0, 64", [5, 6]),
        (None, "40, 96, 20, 64", "crop 40, 96, 20, 64"),
        ((48, 32), "0, 96, 0, 64", "48x32"),
        ((56, 44), None, "no crop"),
        ((56, 44), "40, 96", "four numbers"),
    ],
)
def test_the_labelled_image_says_whether_the_crop_applies(tmp_path, cage, image, crop, expected):
    labels = project(tmp_path, (5, 6), image, crop)
    if isinstance(expected, str):
        with pytest.raises(cf.InputError, match=expected):
            read_points(labels, video=cage)
    else:
        assert read_points(labels, video=cage).xy.tolist() == [expected]


def test_the_labelled_images_can_be_the_video(tmp_path):
    labels = project(tmp_path, (5, 6), (56, 44), "40, 96, 20, 64")
    Image.new("RGB", (56, 44)).save(labels.with_name("img001.png"))
    points = read_points(labels, video=cf.open_video(labels.parent))
    assert (points.frame.tolist(), points.xy.tolist()) == ([1], [[5, 6]])


@pytest.mark.parametrize("form", ["sleap", "points", "instances"])
def test_sleaps_hand_labels_become_anchors(tmp_path, form):
    path = spot_video(tmp_path / "cage.mp4", aspect=2)
    skeleton, video = sleap_io.Skeleton(["Nose", "tail"]), sleap_io.load_video(str(path))
    by_hand = sleap_io.Instance.from_numpy(np.array([spot(video[3]), [np.nan] * 2]), skeleton)
    predicted = sleap_io.PredictedInstance.from_numpy(np.ones((2, 2)), skeleton, point_scores=np.ones(2), score=0.9)
    frames = [sleap_io.LabeledFrame(video, 3, [by_hand]), sleap_io.LabeledFrame(video, 1, [predicted])]
    sleap_io.save_csv(sleap_io.Labels(frames), str(tmp_path / "a.csv"), format=form)
    points = read_points(tmp_path / "a.csv", video=cf.open_video(path))
    assert (points.names, np.column_stack(points.anchors).tolist()) == (("Nose",), [[0, 3, 43.5, 11.5]])


@pytest.mark.parametrize("form", ["sleap", "points", "instances", "frames"])
def test_sleap_tables_that_do_not_tell_animals_apart_are_refused(tmp_path, form):
    skeleton, video = sleap_io.Skeleton(["nose"]), sleap_io.load_video(str(spot_video(tmp_path / "cage.mp4")))
    animals = [sleap_io.Instance.from_numpy(np.full((1, 2), at), skeleton) for at in (5.0, 9.0)]
    sleap_io.save_csv(sleap_io.Labels([sleap_io.LabeledFrame(video, 3, animals)]), str(tmp_path / "a.csv"), format=form)
    cause = "'frames' layout" if form == "frames" else "frame 3 has several animals: assign each its own track"
    with pytest.raises(cf.InputError, match=rf"a\.csv.*{cause}"):
        read_points(tmp_path / "a.csv")


def exported(path, form):
    """The only point's first position."""
    if form == "cvat":
        return np.array(ET.parse(path).find("track/points").get("points").split(","), float) - 0.5
    if form == "sleap":
        return sleap_io.load_csv(str(path), format="sleap")[0].instances[0].numpy()[0]
    return pd.read_csv(path, header=[0, 1, 2], index_col=0).to_numpy()[0, :2]


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize(("mirror", "aspect"), [(False, 1), (True, 1), (False, 2), (True, 2)])
def test_labels_and_exports_count_the_pixels_that_opencv_decodes(tmp_path, degrees, mirror, aspect):
    path = spot_video(tmp_path / "cage.mp4", degrees, mirror, aspect)
    theirs = cv2.VideoCapture(str(path)).read()[1]
    tracks = cf.track(path, project(tmp_path, spot(theirs), theirs.shape[1::-1]), model="no-motion")
    assert tracks.points.xy[0] == pytest.approx(spot(next(iter(cf.open_video(path))).rgb), abs=0.01)
    tracks.save(tmp_path / "saved.csv")
    tracks.save(tmp_path / "saved.npz")
    for source in (tracks, cf.Tracks.load(tmp_path / "saved.csv"), cf.Tracks.load(tmp_path / "saved.npz")):
        for name, form in (("a.csv", "deeplabcut"), ("a.csv", "sleap"), ("a.xml", "cvat")):
            source.save(tmp_path / name, form)
            assert exported(tmp_path / name, form).tolist() == spot(theirs).tolist()


def test_every_route_converts_back(counterflow, tmp_path):
    (tmp_path / "videos").mkdir()
    video = cf.open_video(spot_video(tmp_path / "videos/cage.mp4", aspect=Fraction(4, 3)))
    labels = project(tmp_path, (77, 42))
    options = f"--points {labels.as_posix()} --model no-motion"
    counterflow(f"track videos/cage.mp4 {options} --out one.csv --format deeplabcut")
    counterflow(f"track videos {options} --out many --format deeplabcut --workers 1")
    counterflow(f"track videos/cage.mp4 {options} --out saved.csv")
    counterflow("convert saved.csv --out converted.csv --format deeplabcut")
    pd.read_csv("saved.csv").iloc[:, :10].to_csv("old.csv", index=False)
    counterflow("convert old.csv --video videos/cage.mp4 --out upgraded.csv --format deeplabcut")
    for path in ("one.csv", *(tmp_path / "many").glob("*.csv"), "converted.csv", "upgraded.csv"):
        assert exported(path, "deeplabcut").tolist() == [77, 42]
    with closing(Workbench(video, tmp_path / "work", "no-motion", "cpu")) as bench:
        bench.add_points(read_points(labels, video=video))
        bench.tracks().save("viewer.csv", "deeplabcut")
    assert (tmp_path / "viewer.csv").read_text().endswith("3,77.0,42.0,1.0\n")
