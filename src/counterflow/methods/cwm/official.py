"""The authors' checkpoints: a base predictor for each input size, and one file with the probe."""

from dataclasses import replace
from pathlib import Path

from torch import Tensor

from counterflow.methods.cwm.config import PROGRAM_PRESETS, PredictorConfig, ProbeConfig, ProgramConfig
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.vit import VitPredictor
from counterflow.utils.downloads import fill, official_file, read_torch_weights
from counterflow.utils.errors import InputError
from counterflow.utils.model_names import apply_options

BASE_FILES = {1: "base_cwm_256_ckpt.pt", 2: "base_cwm_512_ckpt.pt"}  # by scale
PROBE_FILE = "opt_cwm_ckpt.pt"
PREDICTOR, PROBE = PredictorConfig(), ProbeConfig()
# Where the joint file keeps each network.
PREDICTOR_KEYS, PROBE_KEYS = "flow_predictor.cwm_model.", "flow_predictor.perturber.nn."


def load_official(name: str, options: str) -> CwmNetwork | None:
    """The authors' model, if `name` is its name, one of its files or their folder."""
    path = Path(name)
    if name != "opt-cwm" and path.name not in (*BASE_FILES.values(), PROBE_FILE) and not (path / PROBE_FILE).is_file():
        return None
    scale = apply_options(ProgramConfig(), options, PROGRAM_PRESETS).scale or 1 + (path.name == BASE_FILES[2])
    if scale not in BASE_FILES:
        raise InputError(f"the official predictors have a scale of 1 or 2, not {scale}")
    find = official_file if name == "opt-cwm" else (path if path.is_dir() else path.parent).joinpath
    base, joint = find(BASE_FILES[scale]), find(PROBE_FILE)
    if missing := [file for file in (base, joint) if not file.is_file()]:
        raise InputError(f"{missing[0]} is missing: the predictor's file and the probe's must be in one folder")
    network, trained = CwmNetwork(VitPredictor(replace(PREDICTOR, scale=scale)), PROBE), read_torch_weights(joint)
    assert network.probe
    fill(network.probe, under(trained, PROBE_KEYS), joint)
    # The authors load the joint file last, so any predictor weights in it win.
    fill(network.predictor, read_torch_weights(base) | under(trained, PREDICTOR_KEYS), base)
    return network


def under(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
