import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from clips import SHARED, encode, needs_shared, pan
from PIL import Image

import counterflow as cf
from counterflow.cli.main import run
from counterflow.evaluation.datasets import read_clips, read_pairs
from counterflow.evaluation.scoring import score_flow, score_tracking

VIDEO = pan(7)
TRACKS = np.array([[40, 50], [70, 40]])[:, None] + np.arange(7)[:, None] * [1.5, -0.75]
LABELS = {"points": (TRACKS + 0.5) / [128, 96], "occluded": np.zeros((2, 7), bool)}


def evaluate(data, *options):
    run(["evaluate", str(data), "--json", str(out := data.parent / "scores.json"), *options])
    results = json.loads(out.read_text())["results"]
    return {(row["protocol"], row["model"]): row["scores"] for row in results}


def jpeg(rgb):
    Image.fromarray(rgb).save(file := io.BytesIO(), "jpeg", quality=95)
    return file.getvalue()


def test_a_folder_of_videos_and_labels_is_scored_beside_baselines(tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    encode(data / "a.mp4", VIDEO)
    np.savez(data / "a.npz", **LABELS)
    scores = evaluate(data, "--protocol", "first", "strided", "gap")
    assert len(scores) == 12 and "lucas-kanade" in capsys.readouterr().out
    for protocol in ("first", "strided", "gap 5"):
        assert scores[protocol, "fast"]["AJ"] == 100 > 2 * scores[protocol, "no-motion"]["AJ"]
    assert scores["gap 5", "no-motion"]["AD"] == pytest.approx(5 * np.hypot(3, 2))
    assert scores["gap 5", "no-motion"]["OF1"] is None


@pytest.mark.parametrize("version", [2, 4, 5])
@pytest.mark.parametrize("form", ["davis", "kinetics"])
def test_pickles_in_the_official_forms_are_scored(tmp_path, form, version):
    davis, kinetics = {"a": {"video": VIDEO, **LABELS}}, [{"video": np.array([jpeg(rgb) for rgb in VIDEO]), **LABELS}]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(davis if form == "davis" else kinetics, version))
    assert evaluate(tmp_path / "a.pkl", "--no-baselines", "--resize", "256")["first", "fast"]["AJ"] == 100


def test_a_pickle_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"a": {"video": np.array([Touch()])}}))
    with pytest.raises(cf.InputError, match="only arrays"):
        list(read_clips(tmp_path))
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("change", "frames", "cause"),
    [({"points": TRACKS}, 7, "not pixels"), ({"occluded": np.zeros(7)}, 7, "needs points"), ({}, 5, "video has 5")],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, change, frames, cause):
    encode(tmp_path / "a.mp4", VIDEO[:frames])
    np.savez(tmp_path / "a.npz", **LABELS | change)
    with pytest.raises(cf.InputError, match=cause):
        list(read_clips(tmp_path))


def test_flow_is_scored_where_it_is_known(tmp_path):
    (data := tmp_path / "pair").mkdir()
    for number in (0, 1):
        Image.fromarray(VIDEO[number]).save(data / f"frame1{number}.png")
    uv = np.full((96, 128, 2), (1.5, -0.75), np.float32)
    uv[:10] = uv[:, -10:] = 1e10
    cf.Flow(uv, np.ones((96, 128), bool), np.zeros((96, 128))).save(data / "flow10.flo")
    scores = evaluate(data)
    assert scores["flow", "no-motion"]["EPE"] == pytest.approx(np.hypot(1.5, 0.75))
    assert scores["flow", "fast"]["EPE"] < 0.1


@needs_shared
def test_the_shipped_model_beats_dis_on_davis():
    models = {name: cf.load_model(name) for name in ("fast", "dis")}
    rows = score_tracking(models, read_clips(SHARED / "data/benchmarks/davis"), ["first", "gap"], [5])
    first, dis_first, gap, dis_gap = (row["scores"]["AJ"] for row in rows)
    assert (dis_first, dis_gap) == pytest.approx((54.5, 65.1), abs=1)
    assert first > dis_first + 14 and gap > 73 and rows[0]["scores"]["refound"] > 50


@needs_shared
def test_the_shipped_model_beats_dis_on_middlebury():
    models = {name: cf.load_model(name) for name in ("fast", "dis")}
    ours, dis = (row["scores"]["EPE"] for row in score_flow(models, read_pairs(SHARED / "data/benchmarks/middlebury")))
    assert dis == pytest.approx(0.49, abs=0.02)
    assert ours < 0.65 * dis
