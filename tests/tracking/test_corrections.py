"""Several anchors for one point, frame ranges, and CoTracker's calls."""

import numpy as np
import pytest
import torch
from clips import pan
from hypothesis import given
from hypothesis import strategies as st

import counterflow as cf
from counterflow.cotracker import CoTrackerOnlinePredictor, CoTrackerPredictor
from counterflow.tracking.segments import stitch

SPEED = np.array([1.5, -0.75])
CLIP = pan(12)


def test_a_track_passes_through_its_anchors_and_others_stay_put(tmp_path):
    plain = cf.track(CLIP, {"a": (40, 50), "b": (80, 60)})
    (tmp_path / "p.csv").write_text("name,frame,x,y\na,6,70,30\nb,0,80,60\na,0,40,50\n")
    fixed = cf.track(CLIP, tmp_path / "p.csv")
    assert fixed.xy[[0, 6], 0].tolist() == [[40, 50], [70, 30]] and fixed.anchored().sum(0).tolist() == [2, 1]
    assert fixed.xy[[5, 11], 0] == pytest.approx(np.add((70, 30), np.outer([-1, 5], SPEED)), abs=0.3)
    assert fixed.xy[1, 0] == pytest.approx(plain.xy[1, 0], abs=1e-3)
    assert fixed.xy[:, 1] == pytest.approx(plain.xy[:, 1], abs=1e-3)


@given(
    st.dictionaries(st.integers(0, 11), st.tuples(st.integers(0, 99), st.integers(0, 90)), min_size=1), st.booleans()
)
def test_any_anchors_come_back_exactly_with_no_gap_after_the_first(anchors, backward):
    rows = [(frame, *xy) for frame, xy in anchors.items()]
    tracks = cf.track(CLIP, {"other": (5, 1, 1), "a": rows}, model="no-motion", backward=backward)
    assert tracks.xy[list(anchors), 1].tolist() == [list(xy) for xy in anchors.values()]
    assert np.isnan(tracks.xy[:, 1, 0]).sum() == (0 if backward else min(anchors))


def along(x):
    return cf.Matches.exact(np.float32([x, np.zeros(len(x))]).T)


def test_drift_is_shared_out_and_a_slip_is_cut_off():
    drifted = stitch(along([0, 1, 2, 3, 4]), along([-4, -3, -2, -1, 0]), np.zeros(2), 1000)
    slipped = stitch(along([0, 0, 50, 60, 70]), along([0, 0, 0, 0, 0]), np.zeros(2), 1000)
    assert not drifted.xy.any() and not slipped.xy.any()


def test_directions_that_disagree_make_the_stretch_doubtful():
    forward, backward, end = along([0] * 5), along([400] * 5), np.float32([400, 0])
    forward.error[1:], backward.error[:-1] = 0.4, 0.4
    assert stitch(forward, backward, end, 1000).error.tolist() == pytest.approx([0, 200, 200, 200, 0])
    backward.visible[:-1] = False
    assert stitch(forward, backward, end, 1000).error.tolist() == pytest.approx([0, 100, 200, 300, 0])


def test_either_direction_vouches_where_they_agree():
    forward, backward = along([0] * 5), along([0] * 5)
    forward.visible[1], forward.error[1], backward.error[1] = False, 9, 0.5
    joined = stitch(forward, backward, np.zeros(2), 1000)
    assert joined.visible.all() and joined.error[1] == 0.5


def test_a_frame_range_tracks_the_same_as_those_frames_alone():
    part, alone = cf.track(CLIP, [(40, 50)], frames=(3, 8)), cf.track(CLIP[3:8], [(40, 50)])
    assert np.array_equal(part.xy[3:8], alone.xy) and np.isnan(part.xy[:3]).all() and np.isnan(part.xy[8:]).all()
    assert part.time.tolist() == list(range(12))


def as_video(*clips):
    return torch.tensor(np.stack(clips)).permute(0, 1, 4, 2, 3).float()


def test_cotracker_queries_in_a_batch():
    queries = torch.tensor([[[2.0, 40, 50]], [[0, 60, 30]]])
    tracks, visible = CoTrackerPredictor(checkpoint="any.pth").to("cpu")(
        as_video(CLIP[:5], CLIP[4::-1]), queries=queries
    )
    assert tracks.shape == (2, 5, 1, 2) and visible.dtype == torch.bool
    assert visible[0, :, 0].tolist() == [False, False, True, True, True] and tracks.isfinite().all()
    assert tracks[:, 4, 0].numpy() == pytest.approx(queries[:, 0, 1:].numpy() + np.outer([2, -4], SPEED), abs=0.3)
    tracks, _ = CoTrackerPredictor()(as_video(CLIP[:5]), queries=queries[:1], backward_tracking=True)
    assert tracks[0, 0, 0].numpy() == pytest.approx((40, 50) - 2 * SPEED, abs=0.3)


def test_cotracker_grids_are_laid_out_as_there():
    model, video = CoTrackerPredictor(model="no-motion"), as_video(CLIP[:2])
    tracks, _ = model(video, grid_size=3, segm_mask=(torch.arange(128) < 80).expand(1, 1, 96, 128))
    assert tracks.shape[2] == 6
    assert tracks[0, 0, :2].numpy() == pytest.approx(np.array([[8, 8], [256, 8]]) * (127 / 511, 95 / 383))
    assert model(video)[0].shape[2] == 96 * 128


def test_cotracker_online_equals_offline():
    video, queries = as_video(pan(21)), torch.tensor([[[0.0, 40, 50], [17, 60, 30]]])
    model = CoTrackerOnlinePredictor()
    assert model(video_chunk=video, is_first_step=True, queries=queries) == (None, None)
    answers = [model(video_chunk=video[:, at : at + 2 * model.step]) for at in range(0, 21 - model.step, model.step)]
    tracks, visible = CoTrackerPredictor()(video, queries)
    assert [answer[0].shape[1] for answer in answers] == [16, 21]
    assert torch.allclose(answers[-1][0], tracks, atol=1e-3) and torch.equal(answers[-1][1], visible)
