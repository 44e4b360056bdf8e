"""Safetensors files that carry their own description. Loading one runs no code."""

import json
from collections.abc import Mapping
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from counterflow.errors import InputError
from counterflow.files import PathLike, atomic_path

FORMAT_VERSION = 1


def save_checkpoint(path: PathLike, tensors: Mapping[str, Tensor], **description: Any) -> None:
    metadata = {"counterflow": json.dumps({"format_version": FORMAT_VERSION, **description})}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata))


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
