import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from clips import SHIPPED, log, pan

import counterflow as cf
from counterflow.cli.main import run
from counterflow.jobs.train import train_recipe
from counterflow.methods.fast.config import PRESETS
from counterflow.methods.fast.spec import METHOD
from counterflow.training.config import Run
from counterflow.utils.tensor_files import load_tensors, save_tensors

DEBUG = PRESETS["debug"]


def train_tracker(config, photos, out, init=None, report=None):
    train_recipe(METHOD, METHOD.recipes["tracker"], config, [photos], Run(out=out, init=init, device="cpu"), report)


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
        train_tracker(DEBUG, photos, tmp_path / "stopped", report=stop)
    assert log(tmp_path / "stopped")[-1]["step"] == 5
    with pytest.raises(cf.InputError, match="differs in its starting weights"):
        train_tracker(DEBUG, photos, tmp_path / "stopped", init="fast")
    for name in ("stopped", "whole"):
        train_tracker(DEBUG, photos, tmp_path / name)
    resumed, whole = (load_tensors(tmp_path / name / "state.safetensors")[0] for name in ("stopped", "whole"))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
    with pytest.raises(cf.InputError, match="spent its budget"):
        train_tracker(DEBUG, photos, tmp_path / "whole")


def test_a_time_budget_ends_a_run_from_the_shipped_weights(photos, tmp_path):
    config = replace(DEBUG, loop=replace(DEBUG.loop, steps=10**6, minutes=1e-5))
    train_tracker(config, photos, tmp_path, init="fast")
    (entry,) = log(tmp_path)
    start, end = (load_tensors(path)[0] for path in (SHIPPED["fast"], tmp_path / "model.safetensors"))
    assert entry["step"] == 1 and all(torch.allclose(start[name], end[name], atol=0.02) for name in start)


@pytest.mark.skipif(sys.platform != "linux", reason="reads threads' names from /proc")
def test_two_processes_train_one_model_and_leave_no_thread_to_abort_at_exit(photos, tmp_path):
    (tmp_path / "script.py").write_text(
        "import pathlib, counterflow.cli.main as cli; cli.main()\n"
        "assert not any('gloo' in file.read_text() for file in pathlib.Path('/proc/self/task').glob('*/comm'))"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["train", "tracker", photos, "--preset", "debug", "--device", "cpu", "--out", tmp_path]
    subprocess.run([*torchrun, "--nproc-per-node=2", tmp_path / "script.py", *command], check=True, timeout=200)
    assert [entry["step"] for entry in log(tmp_path)] == [5, 10]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory map from /proc")
def test_a_loaded_file_is_not_mapped_so_that_windows_can_replace_it(tmp_path):
    save_tensors(tmp_path / "state", {"weight": torch.ones(100_000)})
    tensors, _ = load_tensors(tmp_path / "state")
    assert tensors["weight"].sum() == 100_000 and str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_a_network_too_narrow_to_have_a_matrix_trains(counterflow, photos):
    counterflow(f"train w2rep {photos} --preset debug --steps 2 --width 8 --predictor-width 8 --out run")
    assert log(Path("run"))[-1]["step"] == 2


def test_files_that_are_not_models_are_refused(tmp_path):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "pickle")
    save_tensors(tmp_path / "state", {}, step=1)
    save_tensors(tmp_path / "empty", {}, kind="fast", model={})
    save_tensors(tmp_path / "future", {}, format_version=99)
    causes = {"pickle": "not a counterflow", "state": "holds no model", "empty": "do not fit", "future": "newer"}
    for name, cause in (causes | {"absent": "neither a file"}).items():
        with pytest.raises(cf.InputError, match=cause):
            cf.load_model(tmp_path / name)
