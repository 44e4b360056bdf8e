"""Every kind of file that commit 375f8b7 stored still opens whole. See released/generate.py, and never regenerate."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from clips import log
from safetensors.torch import load

import counterflow as cf
from counterflow.catalog import METHODS
from counterflow.methods.spec import load_network

FILES = Path(__file__).parent / "released/files"
MANIFEST = json.loads((FILES / "manifest.json").read_text())
USE = {
    "mosi": "mosi preview photos/0.png",
    "w2rep": "w2rep embed clip.mp4",
    "sdm": "sdm split clip.mp4",
    "mmcc": "mmcc anticipate story --sentence chop",
}


@pytest.fixture(autouse=True)
def copy(counterflow, monkeypatch):
    shutil.copytree(FILES, ".", dirs_exist_ok=True)
    for path in Path().rglob("*"):
        os.utime(path, ns=(MANIFEST["modified_ns"],) * 2)
    monkeypatch.setenv("COUNTERFLOW_CACHE", "cache")


@pytest.fixture
def same_folder(monkeypatch):
    """Records and indexes hash their inputs' resolved paths, which were kept relative as here."""
    monkeypatch.setattr(Path, "resolve", lambda path, strict=False: Path(os.path.relpath(path)))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def tensors(path):
    return load(Path(path).read_bytes())


def assert_values(tracks, expected):
    for name in expected.keys() - {"names"}:
        np.testing.assert_allclose(getattr(tracks, name), expected[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize("name", ["tracks.csv", "tracks.npz"])
def test_tracks(name):
    tracks, points = cf.Tracks.load(name), MANIFEST["points"]
    assert_values(tracks, MANIFEST["tracks"])
    assert list(tracks.points.names) == list(points) and tracks.size == (64, 48)
    anchors = [(point, *anchor) for point, given in enumerate(points.values()) for anchor in given]
    assert [(point, frame, *tracks.xy[frame, point]) for point, frame in np.argwhere(tracks.anchored().T)] == anchors


def test_flow():
    with np.load("flow.npz") as old:
        arrays = {name: old[name] for name in MANIFEST["flow"]}
        assert {name: array.sum() for name, array in arrays.items()} == pytest.approx(MANIFEST["flow"])
        cf.Flow(**arrays).save("again.npz")
        with np.load("again.npz") as new:
            assert all(np.array_equal(new[name], old[name]) and new[name].dtype == old[name].dtype for name in old)


def test_a_work_file_keeps_its_edits_their_history_and_its_tracks():
    def ask(path, **body):
        with closing(HTTPConnection(address.netloc)) as connection:
            connection.request(
                "POST" if body else "GET", f"{address.path}api/{path}", json.dumps(body) if body else None
            )
            return connection.getresponse().read()

    def assert_shows(expected):
        Path("export.npz").write_bytes(ask("export/npz"))
        tracks = cf.Tracks.load("export.npz")
        error = np.float32(expected["error"])
        if tracks.anchored()[[1, 3], 0].all():  # the stored directions disagree between these, which now adds error
            error[2, 0] = 0.6567
        assert_values(tracks, expected | {"error": error})
        assert list(tracks.points.names) == expected["names"]

    command = [sys.executable, "-m", "counterflow", "view", "clip.mp4", "--no-browser"]
    sources = os.pathsep.join(map(os.path.abspath, sys.path))
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"PYTHONPATH": sources}
    ) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            assert_shows(MANIFEST["viewer"]["now"])  # nothing is tracked before the page asks for the status
            ask("do/travel", steps=1)
            assert_shows(MANIFEST["viewer"]["redone"])
            ask("do/travel", steps=-4)
            points = [(point["name"], point["anchors"]) for point in json.loads(ask("status"))["points"]]
            assert points == [("point 1", [[1, 20, 20]]), ("point 2", [[1, 40, 30]])]
        finally:
            server.kill()


@pytest.mark.parametrize("name", MANIFEST["train"])
def test_a_checkpoint_loads_every_weight_and_runs(counterflow, name):
    def summary(weights):
        return sorted((weight.shape, weight.double().sum().item()) for weight in weights.values())

    loaded = load_network(f"runs/{name}", METHODS, "a model")[1].state_dict()
    assert summary(loaded) == summary(tensors(f"runs/{name}/model.safetensors"))
    if name in USE:
        counterflow(f"{USE[name]} --model runs/{name}")
    else:
        assert np.isfinite(cf.match(*np.load("videos/0.npy")[:2], [(20, 16)], model=f"runs/{name}").xy).all()


@pytest.mark.parametrize("name", MANIFEST["train"])
def test_a_run_resumes_and_trains_on(counterflow, name):
    run, rate = Path("runs", name), 1e-5  # so low that a weight which was not restored stands out
    counterflow(f"{MANIFEST['train'][name]} --steps 3 --learning-rate {rate}")
    assert [entry["step"] for entry in log(run)] == [2, 3]
    assert contents(run / "labels") == contents(FILES / run / "labels")
    old, new = tensors(FILES / run / "state.safetensors"), tensors(run / "state.safetensors")
    assert {value.item() for key, value in new.items() if key.endswith("/step")} == {3}  # Adam's own count
    moved = [(new[key] - old[key]).abs().max().item() for key in old if key.startswith("recipe/") and old[key].ndim > 1]
    assert new.keys() == old.keys() and np.median([change for change in moved if change]) < 10 * rate


def test_a_classifier(counterflow):
    counterflow("transfer label classifier.safetensors classes --out again.csv")
    old, new = (np.loadtxt(name, str, delimiter=",", skiprows=1) for name in ("labels.csv", "again.csv"))
    assert list(new[:, 1]) == list(old[:, 1]) and new[:, 2].astype(float) == pytest.approx(old[:, 2].astype(float), 0.1)


def test_a_search_index(counterflow, same_folder):
    counterflow(f"{MANIFEST['search']} --json again.json")
    old, new = (json.loads(Path(name).read_text()) for name in ("hits.json", "again.json"))
    assert new == [hit | {"similarity": pytest.approx(hit["similarity"], abs=0.03)} for hit in old]
    assert contents("cache") == contents(FILES / "cache")


@pytest.mark.parametrize("line", MANIFEST["folder"], ids=["typed", "points file"])
def test_a_folders_records_skip_finished_videos(counterflow, same_folder, capsys, line):
    counterflow(line)
    assert "tracked: 0, already done: 2" in capsys.readouterr().out
    assert contents("results").items() >= contents(FILES / "results").items()
