"""From a model's name or path to the model."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from counterflow.devices import choose_device
from counterflow.methods.baselines import DenseInverseSearch, LucasKanade, NoMotion
from counterflow.methods.cwm.config import PROGRAM_PRESETS, PROGRAMS, ProgramConfig
from counterflow.methods.cwm.model import CwmModel
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.official import BASE_FILES, PROBE_FILE, load_official
from counterflow.methods.cwm.program import Program
from counterflow.methods.fast.config import FastConfig
from counterflow.methods.fast.model import FastModel
from counterflow.methods.fast.network import FastNetwork
from counterflow.methods.mmcc.config import MmccConfig
from counterflow.methods.mmcc.network import MmccNetwork
from counterflow.methods.mosi.config import MosiConfig
from counterflow.methods.mosi.network import MosiNetwork
from counterflow.methods.sdm.config import SdmConfig
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.methods.sea_raft.config import OFFICIAL_FILE, SeaRaftConfig
from counterflow.methods.sea_raft.model import SeaRaftModel
from counterflow.methods.sea_raft.network import SeaRaft
from counterflow.methods.w2rep.config import W2RepConfig
from counterflow.methods.w2rep.network import W2RepNetwork
from counterflow.tracking.model import MotionModel
from counterflow.training.checkpoint import MODEL_FILE, load_checkpoint
from counterflow.transfer.backbone import Backbone
from counterflow.transfer.classifier import Classifier, ClassifierConfig
from counterflow.transfer.dino import DinoConfig, FrozenDino
from counterflow.utils.downloads import fill, official_file, read_torch_weights
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike
from counterflow.utils.model_names import apply_options, check_model_name, split_name

ModelLike = PathLike | MotionModel
Network = TypeVar("Network", bound=nn.Module)

METHODS = Path(__file__).parent / "methods"
FOLDERS = {"fast": "fast", "cwm-small": "cwm", "mosi": "mosi", "w2rep": "w2rep", "sdm": "sdm", "mmcc": "mmcc"}
SHIPPED = {name: METHODS / folder / "weights.safetensors" for name, folder in FOLDERS.items()}
OFFICIAL = ("opt-cwm", "opt-cwm-distilled")
BASELINES: dict[str, type[MotionModel]] = {
    "no-motion": NoMotion,
    "lucas-kanade": LucasKanade,
    "dis": DenseInverseSearch,
}
KINDS: dict[str, Callable[..., nn.Module]] = {
    "fast": lambda **config: FastNetwork(FastConfig(**config)),
    "cwm": CwmNetwork.described,
    "sea-raft": lambda **config: SeaRaft(SeaRaftConfig(**config)),
    "mosi": lambda **config: MosiNetwork(MosiConfig(**config)),
    "w2rep": lambda **config: W2RepNetwork(W2RepConfig(**config)),
    "sdm": lambda **config: SdmNetwork(SdmConfig(**config)),
    "mmcc": lambda **config: MmccNetwork(MmccConfig(**config)),
    "dinov2": lambda **config: FrozenDino(DinoConfig(**config)),
    "classifier": lambda kind, backbone, head: Classifier(KINDS[kind](**backbone), ClassifierConfig(**head)),
}
IN_WORDS = {
    FastNetwork: "a fast tracker",
    CwmNetwork: "an Opt-CWM model",
    SeaRaft: "a SEA-RAFT",
    MosiNetwork: "a MoSI model",
    W2RepNetwork: "a W2Rep model",
    SdmNetwork: "an SDM model",
    MmccNetwork: "an MMCC model",
    Backbone: "mosi, w2rep, sdm, dinov2 or weights of one of their kinds",
    Classifier: "a classifier that transfer wrote",
}


def load_model(model: ModelLike = "fast", device: str = "auto") -> MotionModel:
    """A model by name or path. Opt-CWM's take options after a colon, as in "cwm-small:masks=4"."""
    if isinstance(model, MotionModel):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"a model must be a name, a path or a loaded model, not {type(model).__name__}")
    place = choose_device(device)
    name, options = split_name(str(model))
    if name not in SHIPPED and name not in BASELINES:
        check_model_name(name)
    network = None if name in BASELINES else _shipped(name, place) if name in SHIPPED else _network(name, options)
    if isinstance(network, CwmNetwork):
        return counterfactual_model(network, options, place)
    if options:
        raise InputError(f"{name} takes no options, but was given {options}")
    if isinstance(network, FastNetwork):
        return FastModel(network, place)
    if isinstance(network, SeaRaft):
        return SeaRaftModel(network, place)
    if network:
        raise InputError(f"{name} is not a motion model: it cannot follow points")
    return BASELINES[name]()


def load_counterfactual(model: str, device: str = "auto") -> CwmModel:
    return counterfactual_model(load_network(model, CwmNetwork), split_name(model)[1], choose_device(device))


def counterfactual_model(network: CwmNetwork, options: str, device: torch.device) -> CwmModel:
    defaults = PROGRAMS[network.predictor.config.form]
    config = apply_options(defaults if network.probe else replace(defaults, probe="red"), options, PROGRAM_PRESETS)
    guide = load_model(config.guess, str(device)) if config.guess else None
    return CwmModel(Program(network.at_scale(config.scale), config, device), guide)


def load_network(model: PathLike, kind: type[Network], device: str = "cpu") -> Network:
    """The network behind a name or path, which must be of one `kind`."""
    network = _network(*split_name(str(model)))
    if not isinstance(network, kind):
        raise InputError(f"{split_name(str(model))[0]} is not {IN_WORDS[kind]}")
    return network.to(choose_device(device)).eval()


def weights_path(name: str) -> Path:
    path = SHIPPED.get(name, Path(name))
    return path / MODEL_FILE if (path / MODEL_FILE).is_file() else path  # a training run's folder


@cache
def _shipped(name: str, device: torch.device) -> nn.Module:
    return _from_checkpoint(SHIPPED[name]).to(device)


def _network(name: str, options: str) -> nn.Module:
    path = weights_path(name)
    official = [*BASE_FILES.values(), PROBE_FILE]
    if name == "opt-cwm" or path.name in official or (path / PROBE_FILE).is_file():
        scale = apply_options(ProgramConfig(), options, PROGRAM_PRESETS).scale or 1 + (path.name == BASE_FILES[2])
        folder = path if path.is_dir() else path.parent
        return load_official(official_file if name == "opt-cwm" else lambda file: _existing(folder / file), scale)
    if name == "opt-cwm-distilled" or (path.suffix.lower() in (".pt", ".pth") and path.is_file()):
        path, network = official_file(OFFICIAL_FILE) if name in OFFICIAL else path, SeaRaft(SeaRaftConfig())
        fill(network, read_torch_weights(path), path)
        return network
    if name == FrozenDino.kind:
        return FrozenDino(DinoConfig())
    if path.is_dir():
        raise InputError(f"the folder {path} holds no {MODEL_FILE}")
    if not path.is_file():
        raise InputError(f"model {name} is neither a file nor one of: {', '.join([*SHIPPED, *OFFICIAL, *BASELINES])}")
    return _from_checkpoint(path)


def _from_checkpoint(path: Path) -> nn.Module:
    weights, description = load_checkpoint(path)
    if str(description.get("kind")) not in KINDS:
        raise InputError(f"{path} holds no model: use the {MODEL_FILE} that train wrote")
    try:
        network = KINDS[description["kind"]](**description["model"])
    except (ArithmeticError, AssertionError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the weights in {path} do not fit the model") from error
    fill(network, weights, path)
    return network


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is missing: the predictor's file and the probe's must be in one folder")
    return path
