import numpy as np
import pytest
import torch
from clips import SHARED, needs_shared, pan

import counterflow as cf
from counterflow.evaluation.cycle import cycle_consistency
from counterflow.evaluation.metrics import THRESHOLDS, count_returns, score_video, summarise
from counterflow.evaluation.protocols import make_queries, score_predictions
from counterflow.methods.baselines import NoMotion


@pytest.fixture(scope="module")
def reference():
    return dict(np.load(SHARED / "conformance/tapvid-metrics.npz"))


def labels(reference, video, protocol):
    points, occluded = reference[f"v{video}.points"], reference[f"v{video}.occluded"]
    return points, occluded, make_queries(occluded, np.ones(occluded.shape[1], bool), protocol)


@needs_shared
@pytest.mark.parametrize("protocol", ["first", "strided"])
@pytest.mark.parametrize("video", [0, 1, 2])
def test_queries_and_scores_match_the_official_code(reference, video, protocol):
    case = {name.rpartition(".")[2]: value for name, value in reference.items() if f"v{video}.{protocol}." in name}
    points, occluded, queries = labels(reference, video, protocol)
    rows = np.column_stack([queries.frame, points[queries.track, queries.frame, ::-1] * 256])
    np.testing.assert_allclose(rows, case["query_points"], atol=1e-9)
    score = score_predictions(points, occluded, queries, case["pred_tracks"] / 256, case["pred_occluded"])
    ours = [score.average_jaccard, score.average_within, score.occlusion_accuracy, *score.jaccard, *score.within]
    names = ["average_jaccard", "average_pts_within_thresh", "occlusion_accuracy"]
    names += [f"{kind}_{distance}" for kind in ("jaccard", "pts_within") for distance in THRESHOLDS]
    assert ours == pytest.approx([case[name].item() for name in names], abs=1e-9)


@needs_shared
@pytest.mark.parametrize(("protocol", "key"), [("first", "first"), ("gap", "cfg")])
def test_scores_match_opt_cwm(reference, protocol, key):
    case = {name.rpartition(".")[2]: value for name, value in reference.items() if f"optcwm.{key}." in name}
    scores = []
    for video in (0, 1):
        points, occluded, queries = labels(reference, video, protocol)
        order = list(zip(queries.track, queries.frame, strict=True))
        xy, hidden = points[queries.track], occluded[queries.track]
        rows = case["pairs"][:, 0] == video
        assert sorted({(track, frame) for _, track, frame, _ in case["pairs"][rows]}) == order
        where = [order.index((track, frame)) for _, track, frame, _ in case["pairs"][rows]], case["pairs"][rows, 3]
        xy[where], hidden[where] = (
            case["pred_xy"][rows] / reference[f"v{video}.size"][::-1],
            case["pred_occluded"][rows],
        )
        scores.append(score := score_predictions(points, occluded, queries, xy, hidden))
        ours = [score.average_jaccard, score.average_within, score.occlusion_accuracy]
        ours += [score.average_distance_with_queries, *score.occlusion_counts]
        names = "average_jaccard average_pts_within_thresh occlusion_accuracy avg_distance occ_tp occ_fp occ_fn"
        assert ours == pytest.approx([case[name][video] for name in names.split()], abs=1e-9)
    assert summarise(scores)["OF1"] == pytest.approx(100 * case["occlusion_f1"], abs=1e-7)


def test_a_case_worked_by_hand():
    distance = np.array([0.5, 2, 20, 0, 0])
    occluded, predicted = np.array([[0, 0, 0, 1, 1], [0, 0, 0, 0, 1]], bool)
    score = score_video(distance, occluded, predicted, query_distance=np.zeros(2))
    assert score.within == pytest.approx([1 / 3, 1 / 3, 2 / 3, 2 / 3, 2 / 3])
    assert score.jaccard == pytest.approx([1 / 6, 1 / 6, 2 / 5, 2 / 5, 2 / 5])
    summary = summarise([score])
    assert [summary[name] for name in ("OA", "AD", "AD_with_queries", "OF1")] == pytest.approx([80, 7.5, 4.5, 200 / 3])


def test_unlabelled_frames_are_neither_asked_nor_scored():
    queries = make_queries(np.zeros((1, 5), bool), np.array([0, 1, 0, 1, 0], bool), "first")
    assert queries.frame.tolist() == [1]
    assert queries.scored.tolist() == [[False, False, False, True, False]]


def test_a_return_is_judged_on_its_third_frame_or_its_last():
    occluded = np.array([[0, 1, 0, 0, 0, 0], [0, 1, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1]], bool)
    distance = np.array([[0, 9, 9, 9, 1, 9], [0, 9, 1, 9, 9, 9], [0, 0, 0, 0, 0, 0]])
    assert count_returns(distance, occluded, np.ones_like(occluded)) == (2, 3)


def test_standing_still_has_no_cycle_consistency_even_in_a_still_scene():
    points = torch.tensor(cf.grid(3, 60, 40) + 30).float()
    for frames in (pan(6), pan(6, speed=(0, 0))):
        assert cycle_consistency(NoMotion(), frames, points).max() == 0
        assert cycle_consistency(cf.load_model(), frames, points).mean() > 0.8
