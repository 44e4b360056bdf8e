"""`--channel` and `--slice`, through each command that opens a recording."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from clips import log, pan

import counterflow as cf
from counterflow.tracks.flow_files import read_flow

SPEEDS = [(2, 0), (0, -2)]


@pytest.fixture(autouse=True)
def recording(counterflow):
    channels = np.stack([pan(4, 64, 80, speed)[..., 0] for speed in SPEEDS], 1)
    Path("in").mkdir()
    tifffile.imwrite("in/cells.ome.tif", channels, metadata={"axes": "TCYX"})


@pytest.mark.parametrize("channel", [0, 1])
def test_each_route_follows_the_chosen_channel(counterflow, channel):
    counterflow(f"track in/cells.ome.tif --channel {channel} --point 40,30 --out a.npz")
    counterflow(f"track in --channel {channel} --point 40,30 --out out")
    direct = cf.track("in/cells.ome.tif", [(40, 30)], channel=channel)
    for tracks in (direct, cf.Tracks.load("a.npz"), cf.Tracks.load("out/cells.ome.csv")):
        assert tracks.xy[3, 0] == pytest.approx(np.add((40, 30), np.multiply(3, SPEEDS[channel])), abs=0.3)

    counterflow(f"flow in/cells.ome.tif --channel {channel} --out flows")
    assert np.median(read_flow("flows/000000.flo"), (0, 1)) == pytest.approx(SPEEDS[channel], abs=0.2)
    counterflow(f"render in/cells.ome.tif a.npz --channel {channel} --out a.mp4")
    counterflow(f"mosi saliency in/cells.ome.tif --channel {channel} --out b.mp4")
    assert cf.open_video("a.mp4").count_frames() == cf.open_video("b.mp4").count_frames() == 4


def test_a_run_resumes_only_on_its_own_channel(counterflow):
    line = "train w2rep in --preset debug --out run"
    counterflow(f"{line} --steps 1 --channel 0")
    with pytest.raises(SystemExit, match="differs in its videos"):
        counterflow(f"{line} --steps 2 --channel 1")
    assert log(Path("run"))[-1]["step"] == 1


def test_with_no_choice_the_option_is_named(counterflow):
    with pytest.raises(SystemExit, match=r"2 channels.*--channel"):
        counterflow("view in/cells.ome.tif")


def test_a_link_to_nothing_fails_a_folder_by_name(counterflow, capsys):
    Path("in/unplugged").symlink_to("nowhere")
    with pytest.raises(SystemExit, match="1 of 2 videos failed"):
        counterflow("track in --channel 0 --point 40,30 --model no-motion --out out")
    assert "unplugged failed" in capsys.readouterr().err
