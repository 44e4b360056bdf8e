"""A model's weights, with the settings that rebuild its network."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from counterflow.devices import seeded
from counterflow.utils.downloads import fill
from counterflow.utils.errors import ConfigError, InputError
from counterflow.utils.files import PathLike
from counterflow.utils.tensor_files import load_tensors, save_tensors


def save_model(path: PathLike, network: nn.Module, kind: str, model: Mapping[str, Any], **notes: Any) -> None:
    """Half-precision weights, with the method's `kind` and the `model` config."""
    state = network.state_dict()
    weights = {name: value.half() if value.is_floating_point() else value for name, value in state.items()}
    save_tensors(path, weights, kind=kind, model=model, **notes)


def load_model_file(path: Path, build: Callable[[dict[str, Any]], nn.Module]) -> nn.Module:
    """The network that `build` makes from the file's `model` config, with the file's weights."""
    weights, description = load_tensors(path)
    try:
        with seeded(0):
            network = build(description["model"])
    except (ArithmeticError, AssertionError, ConfigError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the weights in {path} do not fit the model") from error
    fill(network, weights, path)
    return network
