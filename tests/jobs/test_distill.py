"""A teacher's labels, and both students."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from clips import log, pan

import counterflow as cf
from counterflow.cli.main import run
from counterflow.data.config import LabelConfig, VideoConfig
from counterflow.jobs.distill_spec import DistillRun, distill_recipe
from counterflow.jobs.labelling import label_shot
from counterflow.jobs.train import train_recipe
from counterflow.methods.baselines import NoMotion
from counterflow.methods.fast.config import PRESETS
from counterflow.tracking.model import Found
from counterflow.utils.tensor_files import load_tensors

ONE_SHOT_AT_A_TIME = VideoConfig(memory_gb=3e-4, turn_steps=2)


def test_labels_follow_the_motion_and_tracks_that_are_not_cycle_consistent_are_dropped():
    class Drifter(NoMotion):
        def match(self, source, target, xy, guess=None):
            return Found(xy + 1, *super().match(source, target, xy)[1:])

    labels = label_shot(cf.load_model(), pan(6), 24, 2.5)
    miss = (labels.xy - labels.xy[0] - torch.arange(6)[:, None, None] * torch.tensor([1.5, -0.75])).norm(dim=-1)
    assert labels.xy.shape[1] > 18 and miss[labels.visible & labels.tolerance.isfinite()].quantile(0.9) < 0.3
    assert label_shot(Drifter(), pan(6), 24, 2.5).tolerance[1:].isfinite().sum() <= 2


def test_a_killed_distillation_resumes_to_the_same_weights_and_labels_nothing_twice(videos, tmp_path):
    def stop(share, entry):
        if share > 0.65:
            raise KeyboardInterrupt

    def distill(name, report=None):
        options = {"labels": tmp_path / "labels", "labelling": LabelConfig(points=16), "videos": ONE_SHOT_AT_A_TIME}
        run = DistillRun(out=tmp_path / name, device="cpu", **options)
        train_recipe(*distill_recipe("fast"), PRESETS["debug"], [videos], run, report)
        return load_tensors(run.out / "state.safetensors")[0]

    with pytest.raises(KeyboardInterrupt):
        distill("stopped", stop)
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "labels").iterdir()}
    resumed, whole = distill("stopped"), distill("whole")
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
    assert len(written) == 4 and written == {path: path.stat().st_mtime_ns for path in (tmp_path / "labels").iterdir()}


def test_a_student_learns_from_a_teachers_labels_alone(videos, tmp_path):
    options = "--preset debug --teacher dis --no-exact-labels --real-share 1 --steps 50 --save-every 50 --history"
    run(["train", "distill", str(videos), "--out", str(tmp_path), "--check-batches", "6", *options.split()])
    untrained, trained = log(tmp_path)
    assert trained["median_error"] < 0.85 * untrained["median_error"]


@pytest.mark.parametrize(
    "recipe",
    [
        "predictor",
        "probe --size 128 --pairs 1 --points 2 --check-batches 1 --no-history",
        "distill --student sea-raft --teacher cwm-small:masks=1,zooms=0 --points 3",
    ],
)
def test_every_recipe_runs_in_two_processes_and_skips_a_bad_file(videos, tmp_path, recipe):
    data = shutil.copytree(videos, tmp_path / "data")
    (data / "bad.mp4").write_text("no video")
    name, *options = f"{recipe} --preset debug --steps 3 --device cpu".split()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "counterflow", "train", name, data, "--out", tmp_path, *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0 and "skipping bad.mp4" in result.stderr, result.stderr
    assert log(tmp_path)[-1]["step"] == 3
    assert np.isfinite(cf.match(*pan(2), [(40, 40)], model=tmp_path).xy).all()
