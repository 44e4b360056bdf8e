"""What scripts written for CoTracker read from its predictors, and calls that leave no points."""

import pytest
import torch

from counterflow.cotracker import CoTrackerOnlinePredictor, CoTrackerPredictor

VIDEO = torch.zeros(2, 3, 3, 49, 65)


@pytest.mark.parametrize("predictor", [CoTrackerPredictor, CoTrackerOnlinePredictor])
def test_the_working_size_is_cotrackers(predictor):
    assert (predictor().interp_shape, predictor().support_grid_size) == ((384, 512), 6)


def test_grids_follow_the_working_size():
    model = CoTrackerPredictor(model="no-motion")
    model.interp_shape = (49, 65)
    assert model(VIDEO, grid_size=2)[0][0, 0, 3].tolist() == pytest.approx([65 - 65 / 64, 49 - 65 / 64])


def test_online_queries_are_kept_at_the_working_size():
    model = CoTrackerOnlinePredictor(model="no-motion")
    model(VIDEO[:1], is_first_step=True, queries=torch.tensor([[[1.0, 64, 24]]]))
    assert model.queries[0, 0].tolist() == pytest.approx([1, 511, 383 / 2])


def test_no_points_give_empty_tracks():
    online, none = CoTrackerOnlinePredictor(), torch.zeros(2, 0, 3)
    online(VIDEO, is_first_step=True, queries=none)
    masked = CoTrackerPredictor()(VIDEO, grid_size=5, segm_mask=torch.zeros(2, 1, 49, 65))
    for xy, visible in (masked, CoTrackerPredictor()(VIDEO, none), online(VIDEO)):
        assert (xy.shape, xy.dtype, visible.shape, visible.dtype) == ((2, 3, 0, 2), torch.float, (2, 3, 0), torch.bool)
