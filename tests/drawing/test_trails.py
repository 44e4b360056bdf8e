import numpy as np
import pytest

import counterflow as cf


@pytest.mark.parametrize(("width", "height"), [(1280, 24), (24, 1280), (8192, 8)])
@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_a_long_thin_clip_is_rendered_in_its_own_proportions(tmp_path, width, height, suffix):
    frames = np.zeros((2, height, width, 3), np.uint8)
    cf.render(frames, cf.track(frames, [(4, 4)], model="no-motion"), tmp_path / f"a{suffix}")
    rendered = cf.open_video(tmp_path / f"a{suffix}")
    assert rendered.count_frames() == 2 and rendered.width / rendered.height == width / height
