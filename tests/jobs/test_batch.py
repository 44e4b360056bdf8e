import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from clips import encode, pan, python

import counterflow as cf
from counterflow.jobs import batch, records
from counterflow.jobs.track import Request

COMMAND = "track in --point 40,50 --model no-motion --out out"
OTHER = COMMAND.replace("40,50", "60,70")
RESULT = Path("out/a.csv")


@pytest.fixture
def in_process(counterflow, monkeypatch):
    """A folder of one video, tracked with no worker process, which is quicker and lets a test interfere."""

    def map_here(work, tasks, workers, progress):
        for task in tasks:
            try:
                result = work(task, progress)
            except cf.InputError as error:
                result = error
            yield task, result

    monkeypatch.setattr(batch, "map_in_workers", map_here)
    Path("in").mkdir()
    shutil.copy("clip.mp4", "in/a.mp4")


@pytest.fixture
def rerun(counterflow, in_process, capsys):
    """Runs a command, and says what it did with the one video."""

    def run(line):
        before = RESULT.read_bytes() if RESULT.exists() else None
        try:
            counterflow(line)
        except SystemExit as stop:
            assert stop.code and str(RESULT) in capsys.readouterr().err and before in (None, RESULT.read_bytes())
            return "refused"
        return "tracked" if "tracked: 1" in capsys.readouterr().out else "skipped"

    return run


def test_bad_files_are_named_and_finished_work_is_skipped(counterflow, capsys):
    Path("in/day 2").mkdir(parents=True)
    for name in ("a.mp4", "a.mov", "day 2/a.mp4"):
        shutil.copy("clip.mp4", f"in/{name}")
    bad = {"empty.mp4": b"", "fake.mp4": b"words" * 99, "cut.mp4": Path("clip.mp4").read_bytes()[:3000]}
    for name, content in bad.items():
        Path("in", name).write_bytes(content)
    with pytest.raises(SystemExit, match="3 of 6 videos failed"):
        counterflow(COMMAND)
    assert sorted(line.split()[1] for line in capsys.readouterr().err.splitlines()) == sorted(
        f"in/{name}" for name in bad
    )
    assert sorted(map(str, Path("out").rglob("*.csv"))) == ["out/a.mov.csv", "out/a.mp4.csv", "out/day 2/a.csv"]

    for name in bad:
        Path("in", name).unlink()
    encode(Path("in/b.mov"), pan(6))
    counterflow(COMMAND)
    assert "tracked: 1, already done: 3" in capsys.readouterr().out and len(cf.Tracks.load("out/b.csv").xy) == 6


def test_ranks_share_the_videos(tmp_path, videos, monkeypatch):
    clips, shares = {path: Path(path.name) for path in sorted(videos.iterdir())}, []
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        shares += batch.plan_tasks(clips, tmp_path, ".csv")
    assert sorted(task.video for task in shares) == list(clips)


def test_under_torchrun_a_rank_that_fails_waits_for_the_others(counterflow):
    Path("in").mkdir()
    Path("in/a.mp4").touch()
    encode(Path("in/b.mp4"), [pan(1, 32, 32)[0]] * 3000)
    result = python(
        *f"-m torch.distributed.run --standalone --nproc-per-node 2 -m counterflow {COMMAND}".replace(
            "40,50", "4,5"
        ).split()
    )
    assert result.returncode and "1 of 2 videos failed" in result.stderr and Path("out/b.csv").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_ctrl_c_leaves_nothing_half_written(counterflow):
    Path("in").mkdir()
    encode(Path("in/a.mp4"), [pan(1, 32, 32)[0]] * 400)
    command = [sys.executable, "-m", "counterflow", *COMMAND.replace("--point 40,50", "--grid 60").split()]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # tests run in the background ignore it
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as job:
        while not list(Path("out").glob(".partial*/.partial*")):
            assert job.poll() is None
            time.sleep(0.01)
        os.killpg(job.pid, signal.SIGINT)
        assert (job.communicate()[1].splitlines()[-1], job.returncode) == ("counterflow: interrupted", 130)
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize("points", ["--grid 1", "--points clip.csv"])
def test_a_result_never_replaces_a_file_that_it_did_not_make(counterflow, in_process, points):
    Path("clip.csv").write_text("x,y\n1,2\n")
    with pytest.raises(SystemExit, match="1 of 1"):
        counterflow(f"track clip.mp4 {points} --out .")
    assert Path("clip.csv").read_text() == "x,y\n1,2\n"


def test_a_users_file_at_the_path_of_a_video_that_once_failed_is_kept(counterflow, rerun):
    Path("in/a.mp4").write_text("words")
    with pytest.raises(SystemExit):
        counterflow(COMMAND)
    RESULT.write_text("mine")
    shutil.copy("clip.mp4", "in/a.mp4")
    assert rerun(COMMAND) == "refused"


def test_an_edited_result_is_never_replaced(rerun):
    rerun(COMMAND)
    written = RESULT.stat()
    RESULT.write_text(RESULT.read_text().replace("40", "41"))
    os.utime(RESULT, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert [rerun(COMMAND), rerun(OTHER)] == ["skipped", "refused"]
    Path("in").rename("renamed")
    assert rerun(COMMAND.replace(" in ", " renamed ")) == "refused"


@pytest.mark.parametrize("folder", ["in", "other"])
def test_the_result_of_another_video_of_the_same_name_is_kept(rerun, folder):
    rerun(COMMAND)
    Path(folder).mkdir(exist_ok=True)
    encode(Path(folder, "a.mp4"), pan(4, seed=1))
    assert [rerun(line.replace(" in ", f" {folder} ")) for line in (COMMAND, OTHER)] == ["refused", "refused"]
    RESULT.unlink()
    assert rerun(COMMAND.replace(" in ", f" {folder} ")) == "tracked"


@pytest.mark.parametrize("is_frames", [False, True])
def test_a_copied_project_is_the_same_and_other_settings_replace_its_results(rerun, monkeypatch, is_frames):
    if is_frames:
        Path("in/a.mp4").unlink()
        Path("in/a").mkdir()
        for name in ("a.png", "b.png"):
            shutil.copy(name, "in/a")
    Path("points.csv").write_text("x,y\n1,2\n")
    rerun(line := COMMAND.replace("--point 40,50", "--points points.csv"))
    monkeypatch.chdir(shutil.copytree(".", "copy", copy_function=shutil.copy))
    assert rerun(line) == "skipped"
    with monkeypatch.context() as patch:
        patch.setattr(batch, "checksum", None)  # once is enough
        assert rerun(line) == "skipped"
    Path("points.csv").write_text("x,y\n30,4\n")
    assert rerun(line) == "tracked" and cf.Tracks.load(RESULT).xy[0].tolist() == [[30, 4]]


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("following", [COMMAND, OTHER])
@pytest.mark.parametrize("steps", range(3))
def test_a_kill_at_any_step_of_publishing_blocks_no_rerun(rerun, counterflow, monkeypatch, is_first, following, steps):
    def replace(source, target, left=iter(range(steps + 1)), replace=Path.replace):  # noqa: B008
        if not Path(target).parent.name.startswith(".partial") and next(left) == steps:
            raise KeyboardInterrupt
        return replace(source, target)

    if not is_first:
        rerun(COMMAND)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Path, "replace", replace)
        counterflow(OTHER)
    assert rerun(following) != "refused"
    assert cf.Tracks.load(RESULT).xy[0, 0, 0] == (40 if following == COMMAND else 60)


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("path", [RESULT, Path("in/a.mp4")], ids=str)
def test_a_file_that_appears_or_changes_during_tracking_is_noticed(rerun, counterflow, monkeypatch, is_first, path):
    def track_file(*arguments, track_file=Request.track_file):
        track_file(*arguments)
        path.write_text("mine")

    if not is_first:
        rerun(COMMAND)
    monkeypatch.setattr(Request, "track_file", track_file)
    with pytest.raises(SystemExit, match="1 of 1"):
        counterflow(OTHER)
    assert path.read_text() == "mine" and not (RESULT.exists() and "60" in RESULT.read_text())


def test_a_result_is_replaced_through_its_link_and_keeps_its_mode_unless_that_is_read_only(rerun):
    rerun(COMMAND)
    RESULT.symlink_to(RESULT.rename("kept.csv").absolute())
    RESULT.chmod(0o400)
    assert rerun(OTHER) == "refused"
    RESULT.chmod(0o600)
    assert rerun(OTHER) == "tracked" and RESULT.is_symlink() and RESULT.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", ["begun", "0" * 64, '{"stamp": ', ""])
def test_an_old_or_damaged_record_never_justifies_replacing(rerun, text):
    rerun(COMMAND)
    Path("out/.counterflow/a.csv.done").write_text(text)
    assert rerun(COMMAND) == "refused"


def test_a_newer_option_spoils_an_old_record_only_if_it_is_set(rerun, monkeypatch):
    requests = []
    monkeypatch.setattr(batch, "_is_done", lambda request, task: not requests.append(request))
    rerun(COMMAND)
    request, stamps = requests[0], [records.legacy_stamp(requests[0], Path("clip.mp4"))]
    for value in (None, 0):
        vars(request)["newer"] = value
        stamps.append(records.legacy_stamp(request, Path("clip.mp4")))
    assert stamps[0] and stamps[1:] == [stamps[0], None]


def test_two_videos_never_share_a_result(tmp_path):
    with pytest.raises(cf.InputError, match=r"would share a\.mp4\.csv"):
        batch.plan_tasks({Path(name): Path(name) for name in ("a.mp4", "a.mov", "a.mp4.avi")}, tmp_path, ".csv")
