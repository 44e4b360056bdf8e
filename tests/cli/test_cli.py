import json
import sys

import numpy as np
import pytest
from clips import encode, pan, python
from PIL import Image

import counterflow as cf
from counterflow.cli.main import COMMANDS
from counterflow.tracks.flow_files import read_flow

pytestmark = pytest.mark.usefixtures("counterflow")


def test_help_and_argument_errors_import_no_torch():
    lines = [f"{command.__name__} --help" for command in COMMANDS] + ["train --help", "mosi --help", "--help"]
    lines += [
        "train sdm --help",
        "mmcc cycles --help",
        "track clip.mp4",
        "view absent.mp4",
        "transfer fit . --nonsense",
    ]
    lines += ["sdm split clip.mp4 --out a.txt", "track clip.mp4 --grid 2 --out a.csv --model quick"]
    script = f"""
import contextlib, sys
from counterflow.cli.main import main
for line in {lines}:
    sys.argv[1:] = line.split()
    with contextlib.suppress(SystemExit):
        main()
sys.exit("torch" in sys.modules)
"""
    result = python("-c", script)
    assert result.returncode == 0 and result.stdout.count("usage") == len(COMMANDS) + 5


def test_an_error_is_one_line_and_a_failing_exit():
    result = python("-m", "counterflow", "track", "absent.mp4", "--grid", "2", "--out", "a.csv")
    assert (result.returncode, result.stderr) == (1, "counterflow: absent.mp4 does not exist\n")


@pytest.mark.parametrize("render", ["out.mp4", "out.gif"])
def test_track_writes_tracks_and_a_video(counterflow, render):
    counterflow(f"track clip.mp4 --point 40,50 --point 60,30,2 --out out.npz --render {render}")
    assert np.load("out.npz")["xy"][3] == pytest.approx(np.array([[44.5, 47.75], [61.5, 29.25]]), abs=0.3)
    assert cf.open_video(render).count_frames() == 4


def test_a_glob_that_the_shell_expanded_is_one_clip(counterflow):
    counterflow("track b.png a.png --point 40,50 --out out.npz")
    assert np.load("out.npz")["xy"][1, 0] == pytest.approx((41.5, 49.25), abs=0.2)


def test_a_mask_selects_grid_points(counterflow):
    Image.fromarray(np.tile(np.arange(128) < 64, (96, 1))).save("mask.png")
    counterflow("track clip.mp4 --grid 2 --mask mask.png --out out.npz")
    assert np.load("out.npz")["xy"][0].tolist() == [[31.5, 23.5], [31.5, 71.5]]


def test_flow_between_pictures_and_along_a_video(counterflow, tmp_path):
    counterflow("flow a.png b.png --out pair.flo --render pair.png")
    counterflow("flow clip.mp4 --out flows --format png --render flow.mp4")
    files = sorted((tmp_path / "flows").iterdir())
    assert [file.name for file in files] == ["000000.png", "000001.png", "000002.png"]
    for file in ("pair.flo", *files):
        assert np.median(read_flow(file), (0, 1)) == pytest.approx((1.5, -0.75), abs=0.1)
    assert cf.open_video("pair.png").width == 128 and cf.open_video("flow.mp4").count_frames() == 3


def test_the_example_is_a_clip_in_which_things_move(counterflow):
    counterflow("example --out example.mp4 --frames 4")
    tracks = cf.track("example.mp4", cf.grid(6, 854, 480))
    assert tracks.visible[3].mean() > 0.7 and np.median(np.abs(tracks.xy[3] - tracks.xy[0]).sum(-1)) > 1


def test_bench_reports_each_model(counterflow, tmp_path):
    counterflow("bench clip.mp4 --model fast dis --no-baselines --rounds 2 --points 5 --json bench.json")
    results = json.loads((tmp_path / "bench.json").read_text())["results"]
    assert [(row["model"], len(row["fps_by_round"])) for row in results] == [("fast", 2), ("dis", 2)]
    assert all(50 < row["peak_mb"] < 5000 for row in results)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("track clip.mp4 --out a.csv", "which points"),
        ("track clip.mp4 --grid 2", "where the result goes"),
        ("track clip.mp4 --grid 0 --out a.csv", "at least 1"),
        ("track clip.mp4 --grid 9999 --out a.csv", "too many"),
        ("track clip.mp4 --point 5 --out a.csv", "X,Y"),
        ("track clip.mp4 --point 500,5 --out a.csv", "outside"),
        ("track clip.mp4 --point -5,5 --out a.csv", "outside"),
        ("track clip.mp4 --point 5,5,4 --out a.csv", "frames 0 to 3"),
        ("track clip.mp4 --grid 2 --out a.xlsx", "must end in"),
        ("track clip.mp4 --grid 2 --out absent/a.csv", "no folder"),
        ("track clip.mp4 --grid 2 --render ./clip.mp4", "one of the inputs"),
        ("track clip.mp4 --grid 2 --out a.csv --model quick", "neither a file"),
        ("track clip.mp4 --grid 2 --out a.csv --device abacus", "not available"),
        ("track clip.mp4 a.png --grid 2 --out a.csv", "one picture"),
        ("track . --grid 2 --mask a.png --out a.csv", "taken for a frame"),
        ("track clip.mp4 --grid 2 --out a.csv --frames 3", "START:STOP"),
        ("track clip.mp4 --grid 2 --out a.csv --frames 3:2", "rise"),
        ("track clip.mp4 --grid 2 --out a.csv --frames 9:", "no frame 9"),
        ("track clip.mp4 --point 5,5,0 --out a.csv --frames 1:3", "outside the frames"),
        ("track clip.mp4 --grid 2 --out a.xml --format sleap", "must end in .csv"),
        ("track clip.mp4 --grid 2 --out a.csv --model mosi", "neither a file nor one of: fast"),
        ("render clip.mp4 a.png --out b.mp4", "must end in"),
        ("view clip.mp4 --work clip.mp4", "one of the inputs"),
        ("view clip.mp4 --work a.png", "cannot keep work"),
        ("mosi saliency clip.mp4 --out clip.mp4", "one of the inputs"),
        ("w2rep search clip.mp4 clip.mp4", "no other video"),
        ("sdm split a.png", "one frame"),
        ("transfer fit . --model mosi", "subfolder"),
        ("transfer label mosi clip.mp4", "not a classifier"),
        ("mmcc unshuffle a.png", "single photograph"),
        ("mmcc anticipate .", "exactly one of"),
        ("flow clip.mp4 --out a.mp4 --render a.mp4", "same file"),
        ("flow a.png b.png --render b.png", "one of the inputs"),
        ("flow a.png clip.mp4 --out a.flo", "several frames"),
        ("flow a.png --out flows", "one frame"),
        ("flow clip.mp4 --out .", "new or empty"),
        ("evaluate .", "nothing to score"),
        ("train tracker absent", "does not exist"),
        ("train tracker a.png", "at least 2 photographs"),
        ("train tracker . --preset paper", "presets are debug, laptop"),
        ("train predictor a.png b.png --preset paper", "found no videos"),
        ("train predictor . --size 100", "16 divides"),
        ("train probe . --predictor fast", "not an Opt-CWM model"),
        ("train distill a.png", "no video"),
        ("probe a.png b.png --point 5", "X,Y"),
        ("probe a.png b.png --point 500,5", "outside"),
        ("probe a.png b.png --point 5,5 --out b.png", "one of the inputs"),
        ("probe a.png b.png --point 5,5 --model fast", "not an Opt-CWM model"),
        ("draw training .", "not the folder of a training run"),
        ("study zooms . --every 0", "at least 1"),
        ("study probes .", "nothing to score"),
        ("adapt clip.mp4 --out a.pt", "must end in"),
        ("adapt clip.mp4 --out a.safetensors --minutes 0", "above 0"),
        ("adapt clip.mp4 --out a.safetensors --model cwm-small", "not a fast tracker"),
    ],
)
def test_mistakes_are_named_and_change_nothing(counterflow, tmp_path, line, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit, match=cause):
        counterflow(line)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_length_even_backwards(tmp_path):
    script = (
        "import sys, counterflow as cf; cf.track('long.mp4', [(int(sys.argv[1]) - 1, 9, 9)], model='no-motion');"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peaks = []
    for length in (500, 10_000):
        encode(tmp_path / "long.mp4", [pan(1, 96, 128)[0]] * length, options={"preset": "ultrafast"})
        peaks.append(int(python("-c", script, str(length)).stdout))
    assert peaks[1] < 1.2 * peaks[0]
