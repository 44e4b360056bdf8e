"""Reading TAP-Vid's pickles without letting them run code."""

import codecs
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.utils.errors import InputError

# The functions that NumPy itself names when it pickles, wherever this version keeps them.
_ARRAY: Any = np.empty(1)
ALLOWED = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": _ARRAY.__reduce__()[0],
    "_frombuffer": _ARRAY.__reduce_ex__(5)[0],
    "scalar": _ARRAY[0].__reduce__()[0],
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ALLOWED:
            return ALLOWED[name]
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 stores bytes
            return codecs.encode
        if (module, name) == ("mediapy", "_VideoArray"):  # RoboTAP's videos: a subclass that pickles as a plain array
            return np.ndarray
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are allowed")


def load_data_pickle(path: Path) -> Any:
    """Lists, dicts, strings, numbers and NumPy arrays. Any other object is refused."""
    try:
        with path.open("rb") as file:
            return _DataUnpickler(file).load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
