"""From a model's name or path to the model."""

from functools import cache
from pathlib import Path

import torch

from counterflow.devices import choose_device
from counterflow.errors import InputError
from counterflow.files import PathLike
from counterflow.methods.baselines import DenseInverseSearch, LucasKanade, NoMotion
from counterflow.methods.fast.config import FastConfig
from counterflow.methods.fast.model import FastModel
from counterflow.methods.fast.network import FastNetwork
from counterflow.tracking.model import MotionModel
from counterflow.training.checkpoint import load_checkpoint

ModelLike = PathLike | MotionModel

SHIPPED = {"fast": Path(__file__).parent / "methods" / "fast" / "weights.safetensors"}
BASELINES: dict[str, type[MotionModel]] = {
    "no-motion": NoMotion,
    "lucas-kanade": LucasKanade,
    "dis": DenseInverseSearch,
}


def load_model(model: ModelLike = "fast", device: str = "auto") -> MotionModel:
    """A shipped model or a baseline by name, or weights that `train` wrote by path."""
    if isinstance(model, MotionModel):
        return model
    place = choose_device(device)
    if isinstance(model, str) and model in SHIPPED:
        return _shipped(model, place)
    if isinstance(model, str) and model in BASELINES:
        return BASELINES[model]()
    if Path(model, "model.safetensors").is_file():  # a training run's folder
        model = Path(model, "model.safetensors")
    if not Path(model).is_file():
        raise InputError(f"model {model} is neither a file nor one of: {', '.join([*SHIPPED, *BASELINES])}")
    return _from_file(Path(model), place)


def load_fast_network(model: PathLike) -> tuple[FastNetwork, FastConfig]:
    path = SHIPPED.get(str(model), model)
    weights, description = load_checkpoint(path)
    if description.get("kind") != "fast":
        raise InputError(f"{path} holds no motion model: use the model.safetensors that train wrote")
    try:
        config = FastConfig(**description["model"])
        network = FastNetwork(config)
        network.load_state_dict(weights)
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"the weights in {path} do not fit the model that it describes") from error
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"the weights in {path} are not all finite")
    return network, config


@cache
def _shipped(name: str, device: torch.device) -> MotionModel:
    return _from_file(SHIPPED[name], device)


def _from_file(path: Path, device: torch.device) -> MotionModel:
    return FastModel(load_fast_network(path)[0], device)
