"""What lies backward the viewer: edits, tracking in the background, and the work file."""

import io
import time
from contextlib import closing

import numpy as np
import pytest
from clips import encode, numbered, pan, read_number
from PIL import Image

import counterflow as cf
from counterflow.media.video import StillSequence
from counterflow.methods.baselines import NoMotion
from counterflow.viewer.frames import Frames
from counterflow.viewer.workbench import HIDDEN, SEEN, Workbench

CLIP = cf.open_video(pan(14))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finish(bench):
    wait_until(lambda: (status := bench.status())["done"] == status["total"] or status["failure"])
    assert not bench.failure
    return bench.tracks()


@pytest.fixture
def bench(tmp_path):
    with closing(Workbench(CLIP, tmp_path / "work", "fast", "cpu")) as bench:
        yield bench


def test_edits_give_the_librarys_tracks_and_undo_needs_no_tracking(bench):
    nose, _ = bench.add(3, [(40, 50), (80, 60)], "part")
    before = finish(bench)
    bench.pin(nose, 9, (70, 30))
    after = finish(bench)
    assert after.xy == pytest.approx(cf.track(CLIP, after.points).xy, abs=0.02)
    assert after.xy[9, 0].tolist() == [70, 30] and np.array_equal(after.xy[:, 1], before.xy[:, 1])
    with bench.lock:
        for steps, expected in ((-1, before), (1, after)):
            bench.travel(steps)
            assert np.array_equal(bench.tracks().xy, expected.xy)
    bench.pin(nose, 3, None)
    assert finish(bench).xy == pytest.approx(cf.track(CLIP, bench.tracks().points).xy, abs=0.02)


def test_work_reopens_with_its_tracks_and_its_history(tmp_path):
    with closing(Workbench(CLIP, tmp_path / "work", "no-motion", "cpu")) as bench:
        bench.rename(*bench.add(3, [(40, 50)]), "nose")
        saved = finish(bench)
        bench.remove([1])
        bench.travel(-1)
        with pytest.raises(cf.InputError, match="another viewer"):
            Workbench(CLIP, tmp_path / "work", "no-motion", "cpu")
    with pytest.raises(cf.InputError, match="another video"):
        Workbench(cf.open_video(pan(3)), tmp_path / "work", "no-motion", "cpu")
    with closing(Workbench(CLIP, tmp_path / "work", "no-motion", "cpu")) as bench:
        assert np.array_equal(bench.tracks().xy, saved.xy) and bench.tracks().points.names == ("nose",)
        bench.travel(1)
        assert not bench.document.points


def test_a_new_point_goes_first_and_then_shares_frames_with_the_old(tmp_path, monkeypatch):
    encoded, limit = [], 100

    def encode_up_to_limit(self, rgb):
        encoded.append(read_number(rgb))
        if encoded[-1] == limit:
            bench.paused = True
        return rgb

    monkeypatch.setattr(NoMotion, "encode", encode_up_to_limit)
    with closing(Workbench(StillSequence(numbered(300), "clip"), tmp_path / "work", "no-motion", "cpu")) as bench:
        bench.add(0, [(4, 5)])
        wait_until(lambda: bench.status()["paused"])
        assert np.isnan(bench.tracks().xy[110:]).all()
        limit = None
        bench.add(0, [(8, 9)])
        assert (finish(bench).xy == [(4, 5), (8, 9)]).all()
    assert encoded.count(50) == 2 and encoded.count(200) == 1


def test_the_next_doubt_is_where_a_point_is_first_hidden(bench):
    (point,) = bench.add(0, [(118, 50)])
    leaves = int(np.argmin(finish(bench).visible[:, 0]))
    assert 5 <= leaves <= 7 and bench.timeline(point, 7)[[0, -1]].tolist() == [SEEN, HIDDEN]
    frame, found = bench.next_doubt([point], 0, 1)
    assert found == point and leaves - 2 <= frame <= leaves and bench.next_doubt([point], leaves, 1) is None


def test_bad_edits_are_refused_and_change_nothing(bench):
    first, second = bench.add(0, [(4, 5), (8, 9)])
    edits = {
        "outside": lambda: bench.add(0, [(500, 5)]),
        "frames 0 to 13": lambda: bench.pin(first, 14, (5, 5)),
        "only anchor": lambda: bench.pin(first, 0, None),
        "another point": lambda: bench.rename(second, "point 1"),
        "printable": lambda: bench.rename(second, " "),
        "5,000 points": lambda: bench.add(0, [(5, 5)] * 5000),
    }
    for cause, edit in edits.items():
        with pytest.raises(cf.InputError, match=cause):
            edit()
    assert len(bench.document.edits) == 1


def test_frames_are_exact_in_any_order_and_few_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("counterflow.viewer.frames.KEPT_BYTES", 20_000)
    frames = Frames(cf.open_video(encode(tmp_path / "a.mp4", numbered(200), options={"g": "30"})))
    for number in (0, 1, 5, 150, 149, 148, 199, 3, 2, 151, 60):
        assert read_number(np.asarray(Image.open(io.BytesIO(frames.jpeg(number))))) == number
    assert sum(map(len, frames.kept.values())) <= 20_000
