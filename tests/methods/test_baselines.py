import cv2
import numpy as np
import pytest
from clips import texture

import counterflow as cf


@pytest.mark.parametrize("model", ["lucas-kanade", "dis"])
def test_the_stated_error_grows_with_the_drift(model):
    """A turning picture makes a chain drift, though each of its links returns to its start."""
    picture, queries = texture(256, 256), np.random.default_rng(0).uniform(80, 176, (60, 2))
    turns = [cv2.getRotationMatrix2D((128, 128), 3 * frame, 1) for frame in range(20)]
    frames = [cv2.warpAffine(picture, turn, (256, 256), flags=cv2.INTER_CUBIC) for turn in turns]
    tracks = cf.track(frames, queries, model=model)
    drift = np.linalg.norm(tracks.xy[-1] - np.insert(queries, 2, 1, 1) @ turns[-1].T, axis=-1)
    assert 1 / 3 < np.median(tracks.error[-1]) / np.median(drift) < 3
    assert (np.diff(tracks.error, axis=0) >= 0).all()
