import json

import numpy as np
import pytest
from clips import pan
from hypothesis import given
from hypothesis import strategies as st

from counterflow.cli.main import run
from counterflow.evaluation.anchors import AnchorScore, anchor_frames, score_positions, summarise_anchors

TRACKS = np.array([[40, 50], [70, 40]])[:, None] + np.arange(9)[:, None] * [1.5, -0.75]


def evaluate(folder, *options, **labels):
    (data := folder / "data").mkdir(exist_ok=True)
    np.save(data / "a.npy", pan(9))
    np.savez(data / "a.npz", points=(TRACKS + 0.5) / [128, 96], occluded=np.zeros((2, 9), bool), **labels)
    run(["evaluate", str(data), "--json", str(folder / "scores.json"), *options])
    results = json.loads((folder / "scores.json").read_text())["results"]
    return {(row["protocol"], row["model"]): row["scores"] for row in results}


def test_each_share_is_counted_among_its_own_positions():
    # Right: trusted, too uncertain, hidden, trusted. Then one in between, and ten lost, of which three are trusted.
    distance = np.array([0, 1, 2, 4, 6] + [9] * 10)
    visible = np.array([1, 1, 0, 1, 1] + [1] * 6 + [0] * 4, bool)
    error = np.array([2, 3, 0, 0, 0] + [1] * 3 + [5] * 3 + [0] * 4)
    assert score_positions(distance, visible, error, 4) == AnchorScore(100 * (4 / 15), 20, 30, 50, 25)
    assert np.isnan(score_positions(distance[:-1], visible[:-1], error[:-1], 4).false_trust)


def test_a_clip_with_nothing_lost_is_left_out_of_false_trust():
    perfect, poor = AnchorScore(100, 100, np.nan, 0, 0), AnchorScore(50, 50, 40, 10, 0)
    assert summarise_anchors([perfect, poor])["false_trust"] == 40 and summarise_anchors([perfect])["false_trust"] == 0


@given(st.lists(st.booleans(), min_size=2).filter(lambda marks: sum(marks) >= 2), st.integers(1, 9))
def test_anchors_start_at_the_first_label_and_leave_half_to_score(labelled, count):
    frames = anchor_frames(np.array(labelled), count)
    assert frames[0] == labelled.index(True) and all(labelled[frame] for frame in frames)
    assert len(set(frames)) == min(count, sum(labelled) // 2)


def test_labels_with_a_tolerance_are_scored_by_anchors(tmp_path):
    scores = evaluate(tmp_path, "--anchors", "1", "3", tolerance=2.0)
    one, three = sorted({protocol for protocol, _ in scores})
    assert scores[one, "fast"]["within_and_visible"] == 100 and scores[one, "fast"]["false_doubt"] == 0
    assert scores[one, "no-motion"]["within"] == 100 / 8 and scores[one, "no-motion"]["false_trust"] == 100
    assert scores[three, "no-motion"]["within"] >= 50


def test_the_last_protocol_scores_the_last_labelled_frame_alone(tmp_path):
    scores = evaluate(tmp_path, "--protocol", "last", labelled=np.arange(9) < 6)
    assert scores["last", "no-motion"]["AD"] == pytest.approx(5 * np.hypot(3, 2))
