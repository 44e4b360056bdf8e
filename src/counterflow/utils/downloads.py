"""Other people's checkpoints: fetched once, kept in a cache, and read without running their code."""

import os
import pickle
import urllib.request
from argparse import Namespace
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path

import rich.progress
import torch
from rich.console import Console
from torch import Tensor, nn

from counterflow.utils.errors import InputError
from counterflow.utils.files import atomic_path, cache_folder

OFFICIAL_URL = "https://storage.googleapis.com/stanford_neuroai_models/opt_cwm"
TIMEOUT_SECONDS = 30


def official_file(name: str) -> Path:
    """One of the Opt-CWM authors' files, downloaded if the cache lacks it."""
    path, url = cache_folder() / name, f"{os.environ.get('COUNTERFLOW_MIRROR', OFFICIAL_URL).rstrip('/')}/{name}"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    bar = rich.progress.Progress(
        *rich.progress.Progress.get_default_columns(), rich.progress.DownloadColumn(), console=Console(stderr=True)
    )
    with atomic_path(path) as scratch:
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as reply, scratch.open("wb") as file, bar:
                task = bar.add_task(f"Downloading {name}", total=reply.length)
                while chunk := reply.read(1 << 20):
                    bar.advance(task, file.write(chunk))
                if reply.length:
                    raise OSError("the connection closed early")
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(f"cannot download {url} ({error}): save it as {path}, or give its path") from error
        read_torch_weights(scratch, url)  # a proxy's error page must not stay in the cache
    return path


def read_torch_weights(path: Path, name: str | None = None) -> dict[str, Tensor]:
    """The tensors in a `torch.save` file, at its top or under "model". Other objects in it are refused, not run."""
    try:
        with torch.serialization.safe_globals([Namespace]):  # trainers often save their arguments
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        raise InputError(f"{name or path} is damaged, or holds more than plain tensors") from error
    weights = content.get("model", content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise InputError(f"{name or path} holds no model weights")
    return weights


def fill(network: nn.Module, weights: Mapping[str, Tensor], source: Path) -> None:
    """Load weights that must fit exactly."""
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"the weights in {source} do not fit the model") from error
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"the weights in {source} are not all finite")
