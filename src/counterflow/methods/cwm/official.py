"""The authors' checkpoints: a base predictor for each input size, and one file with the probe."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from counterflow.methods.cwm.config import PredictorConfig, ProbeConfig
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.vit import VitPredictor
from counterflow.utils.downloads import fill, read_torch_weights
from counterflow.utils.errors import InputError

BASE_FILES = {1: "base_cwm_256_ckpt.pt", 2: "base_cwm_512_ckpt.pt"}  # by scale
PROBE_FILE = "opt_cwm_ckpt.pt"
PREDICTOR, PROBE = PredictorConfig(), ProbeConfig()
# Where the joint file keeps each network.
PREDICTOR_KEYS, PROBE_KEYS = "flow_predictor.cwm_model.", "flow_predictor.perturber.nn."


def load_official(find: Callable[[str], Path], scale: int) -> CwmNetwork:
    """`find` gives the path of a file from its name."""
    if scale not in BASE_FILES:
        raise InputError(f"the official predictors have a scale of 1 or 2, not {scale}")
    base, joint = find(BASE_FILES[scale]), find(PROBE_FILE)
    network, trained = CwmNetwork(VitPredictor(replace(PREDICTOR, scale=scale)), PROBE), read_torch_weights(joint)
    assert network.probe
    fill(network.probe, under(trained, PROBE_KEYS), joint)
    # The authors load the joint file last, so any predictor weights in it win.
    fill(network.predictor, read_torch_weights(base) | under(trained, PREDICTOR_KEYS), base)
    return network


def under(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
