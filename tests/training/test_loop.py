import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from clips import log, pan

import counterflow as cf
from counterflow.catalog import SHIPPED
from counterflow.cli.main import run
from counterflow.jobs.train import Job, teach_tracker
from counterflow.methods.fast.config import PRESETS
from counterflow.training.checkpoint import load_checkpoint, save_checkpoint

DEBUG = PRESETS["debug"]


def test_training_learns_and_its_model_tracks(photos, tmp_path):
    for steps in ("1", "60"):
        options = ["--preset", "debug", "--steps", steps, "--save-every", "60", "--check-batches", "6"]
        run(["train", "tracker", str(photos), "--out", str(tmp_path / steps), *options])
    untrained, trained = log(tmp_path / "1")[-1], log(tmp_path / "60")[-1]
    assert trained["median_error"] < 0.85 * untrained["median_error"]
    assert trained["median_error"] < 0.5 * trained["median_error_of_guess"]
    tracks = cf.track(pan(3), [(60, 50)], model=tmp_path / "60/model.safetensors")
    assert tracks.xy[2, 0] == pytest.approx((63, 48.5), abs=0.5)


def test_a_stopped_run_resumes_to_the_same_weights(photos, tmp_path):
    def stop(share, entry):
        if share > 0.65:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        teach_tracker(DEBUG, photos, Job(tmp_path / "stopped", device="cpu", report=stop))
    assert log(tmp_path / "stopped")[-1]["step"] == 5
    with pytest.raises(cf.InputError, match="differs in its starting weights"):
        teach_tracker(DEBUG, photos, Job(tmp_path / "stopped", init="fast"))
    for name in ("stopped", "whole"):
        teach_tracker(DEBUG, photos, Job(tmp_path / name, device="cpu"))
    resumed, whole = (load_checkpoint(tmp_path / name / "state.safetensors")[0] for name in ("stopped", "whole"))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
    with pytest.raises(cf.InputError, match="spent its budget"):
        teach_tracker(DEBUG, photos, Job(tmp_path / "whole"))


def test_a_time_budget_ends_a_run_from_the_shipped_weights(photos, tmp_path):
    config = replace(DEBUG, loop=replace(DEBUG.loop, steps=10**6, minutes=1e-5))
    teach_tracker(config, photos, Job(tmp_path, init="fast"))
    (entry,) = log(tmp_path)
    start, end = (load_checkpoint(path)[0] for path in (SHIPPED["fast"], tmp_path / "model.safetensors"))
    assert entry["step"] == 1 and all(torch.allclose(start[name], end[name], atol=0.02) for name in start)


def test_two_processes_train_one_model(photos, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["train", "tracker", photos, "--preset", "debug", "--device", "cpu", "--out", tmp_path]
    subprocess.run([*torchrun, "--nproc-per-node=2", "-m", "counterflow", *command], check=True, timeout=200)
    assert [entry["step"] for entry in log(tmp_path)] == [5, 10]


def test_files_that_are_not_models_are_refused(tmp_path):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "pickle")
    save_checkpoint(tmp_path / "state", {}, step=1)
    save_checkpoint(tmp_path / "empty", {}, kind="fast", model={})
    save_checkpoint(tmp_path / "future", {}, format_version=99)
    causes = {"pickle": "not a counterflow", "state": "holds no model", "empty": "do not fit", "future": "newer"}
    for name, cause in (causes | {"absent": "neither a file"}).items():
        with pytest.raises(cf.InputError, match=cause):
            cf.load_model(tmp_path / name)
