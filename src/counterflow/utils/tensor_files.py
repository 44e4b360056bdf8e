"""Safetensors files that carry their own description. Loading one runs no code."""

import json
from collections.abc import Mapping
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike, atomic_path

FORMAT_VERSION = 1


def save_tensors(path: PathLike, tensors: Mapping[str, Tensor], **description: Any) -> None:
    metadata = {"counterflow": json.dumps({"format_version": FORMAT_VERSION, **description})}
    on_cpu = {name: value.to("cpu", copy=True).contiguous() for name, value in tensors.items()}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(on_cpu, metadata))


def load_tensors(path: PathLike, only_description: bool = False) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A file's tensors and its description. They are copies, since Windows cannot replace a memory-mapped file."""
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})["counterflow"])
            if description["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer counterflow: upgrade to open it")
            names = [] if only_description else file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, description
    except (SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not a counterflow checkpoint") from error
