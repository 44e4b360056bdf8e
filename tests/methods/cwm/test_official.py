"""The authors' files, stood in for by random weights under the same keys, served on loopback."""

import os
import threading
from argparse import Namespace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from clips import texture

import counterflow as cf
from counterflow.methods.cwm import official
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.vit import VitPredictor
from counterflow.methods.sea_raft.config import OFFICIAL_FILE, SeaRaftConfig
from counterflow.methods.sea_raft.network import SeaRaft

BASE_256, BASE_512 = official.BASE_FILES.values()


def constant_weights(module, value, prefix=""):
    """Full-size shapes in a few bytes each."""
    return {prefix + key: torch.tensor(value).expand(weight.shape) for key, weight in module.state_dict().items()}


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.append(self.path)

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
        site.folder, site.asked, site.limit, site.cache = folder, [], None, tmp_path / "cache"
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
    assert server.asked == [f"/{name}" for name in (BASE_256, official.PROBE_FILE, BASE_512)]


def test_files_load_from_a_path(server):
    assert cf.load_model(server.folder / BASE_512).program.shape.side == 512
    (server.folder / BASE_256).unlink()
    with pytest.raises(cf.InputError, match=f"{BASE_256} is missing"):
        cf.load_model(server.folder)
    assert not server.asked


def test_the_student_runs_once_for_all_points(server):
    model, calls = cf.load_model("opt-cwm-distilled"), []
    model.network.register_forward_hook(lambda *_: calls.append(1))
    points = cf.grid(9, 70, 50)
    found = cf.match(texture(50, 70), texture(50, 70), points, model=model)
    assert len(calls) == 2 and found.visible.all() and found.xy == pytest.approx(points)  # zero weights, zero flow


@pytest.mark.parametrize("fault", ["cut", "absent", "page", "code"])
def test_a_bad_download_is_refused_and_not_kept(server, fault):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(server.folder / "ran"),)

    file = server.folder / OFFICIAL_FILE
    spoil = {
        "cut": lambda: setattr(server, "limit", 1000),
        "absent": file.unlink,
        "page": lambda: file.write_text("<html>Please sign in</html>"),
        "code": lambda: torch.save({"model": Planted()}, file),
    }
    spoil[fault]()
    with pytest.raises(cf.InputError, match="cannot download" if fault in ("cut", "absent") else "plain tensors"):
        cf.load_model("opt-cwm-distilled")
    assert not (server.folder / "ran").exists() and not any(path.is_file() for path in server.cache.rglob("*"))
