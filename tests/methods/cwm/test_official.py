"""The authors' files, stood in for by random weights under the same keys, served on loopback."""

import os
import threading
import zipfile
from argparse import Namespace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from clips import texture

import counterflow as cf
from counterflow.methods.cwm import official
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.vit import VitPredictor
from counterflow.methods.sea_raft.config import OFFICIAL_FILE, SeaRaftConfig
from counterflow.methods.sea_raft.network import SeaRaft
from counterflow.utils.downloads import read_torch_weights

BASE_256, BASE_512 = official.BASE_FILES.values()


def constant_weights(module, value, prefix=""):
    """Full-size shapes in a few bytes each."""
    return {prefix + key: torch.tensor(value).expand(weight.shape) for key, weight in module.state_dict().items()}


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)

    def copyfile(self, source, target):
        target.write(source.read(self.server.limit))


@pytest.fixture
def server(tmp_path, monkeypatch):
    folder = tmp_path / "site"
    (folder / OFFICIAL_FILE).parent.mkdir(parents=True)
    with torch.device("meta"):
        network, student = CwmNetwork(VitPredictor(official.PREDICTOR), official.PROBE), SeaRaft(SeaRaftConfig())
    torch.save({"model": constant_weights(network.predictor, 0.25), "args": Namespace(epochs=800)}, folder / BASE_256)
    torch.save({"model": constant_weights(network.predictor, 0.5)}, folder / BASE_512)
    joint = constant_weights(network.probe, 0.75, official.PROBE_KEYS)
    joint[official.PREDICTOR_KEYS + "mask_token"] = torch.ones(1, 1, 768)
    torch.save({"model": joint, "epoch": 3}, folder / official.PROBE_FILE)
    torch.save(constant_weights(student, 0.0), folder / OFFICIAL_FILE)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as site:
        site.folder, site.requests, site.limit, site.cache = folder, [], None, tmp_path / "cache"
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("COUNTERFLOW_MIRROR", f"http://127.0.0.1:{site.server_port}")
        monkeypatch.setenv("COUNTERFLOW_CACHE", str(site.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site
        site.shutdown()


def test_files_are_downloaded_once_and_the_preset_is_the_papers(server):
    program = cf.load_model("opt-cwm").program
    predictor = program.experiment.predictor
    assert (program.shape.side, predictor.pos_embed.mean(), predictor.mask_token.mean()) == (256, 0.25, 1)
    assert program.experiment.probe.mlp[0].weight.mean() == 0.75
    program = cf.load_model("opt-cwm:paper").program
    assert (program.config.masks, program.config.zooms, program.shape.side) == (10, 4, 512)
    assert program.experiment.predictor.pos_embed.mean() == 0.5
    assert server.requests == [f"/{name}" for name in (BASE_256, official.PROBE_FILE, BASE_512)]


def test_files_load_from_a_path(server):
    assert cf.load_model(server.folder / BASE_512).program.shape.side == 512
    (server.folder / BASE_256).unlink()
    with pytest.raises(cf.InputError, match=f"{BASE_256} is missing"):
        cf.load_model(server.folder)
    assert not server.requests


def test_the_student_runs_once_for_all_points(server):
    model, calls = cf.load_model("opt-cwm-distilled"), []
    model.network.register_forward_hook(lambda *_: calls.append(1))
    points = cf.grid(9, 70, 50)
    found = cf.match(texture(50, 70), texture(50, 70), points, model=model)
    assert len(calls) == 2 and found.visible.all() and found.xy == pytest.approx(points)  # zero weights, zero flow


@pytest.mark.parametrize("fault", ["cut", "cut by a proxy", "absent", "page"])
def test_a_bad_download_is_refused_and_not_kept(server, fault):
    file = server.folder / OFFICIAL_FILE
    spoil = {
        "cut": lambda: setattr(server, "limit", 1000),
        "cut by a proxy": lambda: file.write_bytes(file.read_bytes()[:1000]),
        "absent": file.unlink,
        "page": lambda: file.write_text("<html>Please sign in</html>"),
    }
    spoil[fault]()
    with pytest.raises(cf.InputError, match="cannot download"):
        cf.load_model("opt-cwm-distilled")
    assert not any(path.is_file() for path in server.cache.rglob("*"))


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_whole_download_is_kept_even_if_it_is_refused(server, is_zip):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(server.folder / "ran"),)

    torch.save({"model": Planted()}, server.folder / OFFICIAL_FILE, _use_new_zipfile_serialization=is_zip)
    for _ in range(2):
        with pytest.raises(cf.InputError, match="plain tensors"):
            cf.load_model("opt-cwm-distilled")
    assert not (server.folder / "ran").exists() and len(server.requests) == 1
    assert (server.cache / OFFICIAL_FILE).read_bytes() == (server.folder / OFFICIAL_FILE).read_bytes()


@pytest.mark.parametrize("core", [b"numpy.core", b"numpy._core"], ids=["numpy 1", "numpy 2"])
def test_numpy_values_beside_the_weights_are_allowed(tmp_path, core):
    extras = [np.float64(1e-4), np.float32(1), np.int64(3), np.bool_(True), np.str_("adamw"), np.linspace(0, 1, 3)]
    torch.save({"model": {"a": torch.ones(2)}, "optimizer": {"param_groups": extras}}, tmp_path / "new.pt")
    with zipfile.ZipFile(tmp_path / "new.pt") as saved, zipfile.ZipFile(tmp_path / "a.pt", "w") as edited:
        for name in saved.namelist():
            edited.writestr(name, saved.read(name).replace(b"numpy._core", core))
    assert read_torch_weights(tmp_path / "a.pt")["a"].tolist() == [1, 1]


def test_an_array_of_objects_is_refused(tmp_path):
    torch.save({"model": {}, "extra": np.array([None])}, tmp_path / "a.pt")
    with pytest.raises(cf.InputError, match="plain tensors"):
        read_torch_weights(tmp_path / "a.pt")
