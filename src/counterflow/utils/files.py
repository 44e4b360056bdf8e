"""Writing files so that a failure leaves nothing half-written."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.utils.errors import InputError
from counterflow.utils.limits import check_file_size

PathLike = str | os.PathLike[str]


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Fail before the work, not after, if an output cannot be written or would replace something in use."""
    in_use = {_inode(Path(path)) for path in inputs if path and Path(path).exists()}
    targets = dict[Path, Path]()
    for output in (Path(path) for path in outputs if path):
        target = _writable_target(output)
        if target.exists() and _inode(target) in in_use:
            raise InputError(f"cannot write {output}: it is one of the inputs")
        if targets.setdefault(target, output) is not output:
            raise InputError(f"cannot write both {targets[target]} and {output}: they are the same file")


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _follow_links(path: Path) -> Path:
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise InputError(f"cannot write {path}: its symbolic links form a loop")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {(target if path.is_symlink() else path).parent}")
    return target


def _writable_target(path: Path) -> Path:
    """The file that writing to `path` makes or replaces."""
    target = _follow_links(path)
    if path.exists():
        if not path.is_file():
            raise InputError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a regular file'}")
        if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):  # `access` lets root write anything
            raise InputError(f"cannot write {path}: it is read-only")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")
    return target


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds.

    A symbolic link is written through, and a file that is replaced keeps its permissions.
    """
    target = _writable_target(path := Path(path))
    scratch = target.with_name(f".partial-{os.urandom(6).hex()}{path.suffix}")
    try:
        if target.exists():
            scratch.touch(0o600)  # private from the start, since a reader keeps a file that it has opened
        yield scratch
        if _writable_target(target).exists():
            _copy_permissions(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as the user and the file system allow: only root may give a file away, and FAT has no modes."""
    if sys.platform != "win32":
        for ids in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
            with suppress(OSError):
                os.chown(new, *ids)
    with suppress(OSError):
        shutil.copystat(old, new)  # the mode and any access control list, but also the times
    with suppress(OSError):
        os.utime(new)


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
    """Yield a scratch folder, which becomes `path` if the block succeeds.

    `path` must be new or empty, but for what a killed run left in it.
    """
    target = _follow_links(path)
    _leftovers(path)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target if target.exists() else target.parent) as holder:
        scratch = Path(holder, "folder")
        scratch.mkdir()
        yield scratch
        if not target.exists():
            scratch.rename(target)
            return
        # Only now, since they might belong to a run that is still going: the first to finish keeps the folder.
        for leftover in _leftovers(path):
            if leftover.is_file():
                leftover.unlink()
            elif not leftover.samefile(holder):
                shutil.rmtree(leftover)
        # It may be someone's working folder, so it must stay the same one, and the files move in one by one.
        files = list(scratch.iterdir())
        Path(holder, "journal").write_text("\n".join(map(_journal_line, files)))
        try:
            for file in files:
                file.rename(target / file.name)
        except BaseException:
            for file in files:
                (target / file.name).unlink(missing_ok=True)
            raise


def _leftovers(folder: Path) -> list[Path]:
    """All that `folder` holds, which must be the unfinished work of `atomic_folder`. Files come first."""
    entries = set(folder.iterdir()) if folder.is_dir() else set()
    holders = set(filter(_is_holder, entries))
    journals = [holder / "journal" for holder in holders]
    moved = {line for journal in journals if journal.exists() for line in journal.read_text().splitlines()}
    if (folder.exists() and not folder.is_dir()) or any(_journal_line(file) not in moved for file in entries - holders):
        raise InputError(f"cannot write {folder}: it must be a new or empty folder")
    return [*(entries - holders), *holders]


def _is_holder(path: Path) -> bool:
    is_scratch = path.name.startswith(".partial-") and path.is_dir()
    return is_scratch and {entry.name for entry in path.iterdir()} <= {"folder", "journal"}


def _journal_line(file: Path) -> str:
    return ascii((file.name, file.lstat().st_size, file.lstat().st_mtime_ns))


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("COUNTERFLOW_CACHE") or Path(home, "counterflow"))


def file_identity(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Something that changes when any of these files does."""
    return [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
