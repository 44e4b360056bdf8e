import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from counterflow.evaluation.pickles import load_data_pickle


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_robotaps_mediapy_videos_load_as_plain_arrays(tmp_path, monkeypatch, protocol):
    video = np.arange(24, dtype=np.uint8).reshape(2, 2, 2, 3)
    wrapper = type("_VideoArray", (np.ndarray,), {"__module__": "mediapy"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "mediapy", SimpleNamespace(_VideoArray=wrapper))
        (tmp_path / "a.pkl").write_bytes(pickle.dumps({"clip": {"video": video.view(wrapper)}}, protocol))
    loaded = load_data_pickle(tmp_path / "a.pkl")["clip"]["video"]
    assert type(loaded) is np.ndarray and np.array_equal(loaded, video)
