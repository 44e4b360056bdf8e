"""A disk cache of costly features, so that a job resumes and a second one starts at once."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from torch import Tensor

from counterflow.utils.errors import InputError
from counterflow.utils.files import cache_folder
from counterflow.utils.tensor_files import load_tensors, save_tensors


def cached_tensor(key: object, compute: Callable[[], Tensor], folder: Path | None = None) -> Tensor:
    """What `compute` gives, on the CPU. The text of `key` must hold all that the result depends on."""
    folder = folder or cache_folder() / "features"
    path = folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.safetensors"
    with suppress(InputError):
        return load_tensors(path)[0]["value"]
    value = compute().cpu()
    folder.mkdir(parents=True, exist_ok=True)
    save_tensors(path, {"value": value})
    return value


def digest(*tensors: Tensor) -> str:
    return hashlib.sha256(b"".join(part.detach().cpu().contiguous().numpy().tobytes() for part in tensors)).hexdigest()
