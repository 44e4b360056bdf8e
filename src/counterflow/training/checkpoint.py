"""Safetensors files that carry their own description. Loading one runs no code."""

import json
from collections.abc import Mapping
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike, atomic_path

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"  # in the folder of a training run


def save_checkpoint(path: PathLike, tensors: Mapping[str, Tensor], **description: Any) -> None:
    metadata = {"counterflow": json.dumps({"format_version": FORMAT_VERSION, **description})}
    with atomic_path(path) as scratch:
        scratch.write_bytes(
            save({name: value.to("cpu", copy=True).contiguous() for name, value in tensors.items()}, metadata)
        )


def save_model(path: PathLike, network: nn.Module, kind: str, model: Mapping[str, Any], **notes: Any) -> None:
    """Half-precision weights, with the `kind` and `model` settings from which the catalog builds their network."""
    weights = {
        name: value.half() if value.is_floating_point() else value for name, value in network.state_dict().items()
    }
    save_checkpoint(path, weights, kind=kind, model=model, **notes)


def load_checkpoint(path: PathLike) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A file's tensors and its description."""
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})["counterflow"])
            if description["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer counterflow: upgrade to open it")
            return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118
    except (SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not a counterflow checkpoint") from error
