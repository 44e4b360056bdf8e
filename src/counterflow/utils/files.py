"""Writing files so that a failure leaves nothing half-written."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_file_size

PathLike = str | os.PathLike[str]


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Fail before the work, not after, if an output cannot be written or would replace something in use."""
    taken = [Path(path) for path in inputs if path and Path(path).exists()]
    for output in (Path(path) for path in outputs if path):
        _check_destination(output)
        if output.exists() and any(output.samefile(path) for path in taken):
            raise InputError(f"cannot write {output}: it is one of the inputs")


def _check_destination(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    _check_destination(Path(path))
    scratch = Path(path).with_name(f".partial-{os.urandom(6).hex()}{Path(path).suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def read_text(path: Path, most_mb: int) -> str:
    check_file_size(path, most_mb)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error


def write_lines(path: PathLike, lines: Iterable[str]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_arrays(path: PathLike, **arrays: Any) -> None:
    """An `.npz` of plain arrays."""
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def suffix_among(path: PathLike, suffixes: Sequence[str]) -> str:
    """The path's suffix in lower case, which must be one of `suffixes`."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}")
    return suffix


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder, which becomes `path` if the block succeeds. `path` must be new or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"cannot write {path}: it must be a new or empty folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path if path.exists() else path.parent) as holder:
        scratch = Path(holder, "folder")
        scratch.mkdir()
        yield scratch
        if path.exists():  # it may be someone's working folder, so it must stay the same one
            for file in list(scratch.iterdir()):
                file.rename(path / file.name)
        else:
            scratch.rename(path)


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("COUNTERFLOW_CACHE") or Path(home, "counterflow"))


def file_identity(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Something that changes when any of these files does."""
    return [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
