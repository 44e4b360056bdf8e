"""Other people's checkpoints: fetched once, kept in a cache, and read without running their code."""

import os
import pickle
import urllib.request
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
import rich.progress
import torch
from rich.console import Console
from torch import Tensor, nn

from counterflow.utils.errors import InputError
from counterflow.utils.files import atomic_path, cache_folder

OFFICIAL_URL = "https://storage.googleapis.com/stanford_neuroai_models/opt_cwm"
TIMEOUT_SECONDS = 30
LEGACY_MAGIC = pickle.dumps(torch.serialization.MAGIC_NUMBER, 2)  # how files began before torch 1.6 made them zips

# Trainers save their arguments, and an optimiser's learning rate is a NumPy scalar if NumPy made its schedule.
_ARRAY: Any = np.empty(1)
SAFE_GLOBALS: list[Any] = [
    Namespace,
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in "?SU" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]},
    *(
        (function, f"numpy.{core}.multiarray.{function.__name__}")
        for function in (_ARRAY.__reduce__()[0], _ARRAY[0].__reduce__()[0])
        for core in ("core", "_core")  # NumPy 1 and 2
    ),
]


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
            if not _is_checkpoint(scratch):  # a proxy's error page must not stay in the cache
                raise OSError("the reply is not a whole checkpoint")
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(f"cannot download {url} ({error}): save it as {path}, or give its path") from error
    return path


def _is_checkpoint(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(LEGACY_MAGIC)) == LEGACY_MAGIC or zipfile.is_zipfile(file)


def read_torch_weights(path: Path) -> dict[str, Tensor]:
    """The tensors in a `torch.save` file, at its top or under "model". Other objects in it are refused, not run."""
    try:
        with torch.serialization.safe_globals(SAFE_GLOBALS):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or holds more than plain tensors") from error
    weights = content.get("model", content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise InputError(f"{path} holds no model weights")
    return weights


def fill(network: nn.Module, weights: Mapping[str, Tensor], source: Path) -> None:
    """Load weights that must fit exactly."""
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"the weights in {source} do not fit the model") from error
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"the weights in {source} are not all finite")
