"""The work file: an SQLite database, so that a crash at any moment loses at most the last second of tracking."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from counterflow.utils.errors import InputError

FORMAT_VERSION = 1
APPLICATION_ID = 0x43464C57
SCHEMA = f"""
CREATE TABLE video (description TEXT NOT NULL);
CREATE TABLE edits (number INTEGER PRIMARY KEY, changes TEXT NOT NULL, undone INTEGER NOT NULL DEFAULT 0);
CREATE TABLE pieces (leg TEXT NOT NULL, first INTEGER NOT NULL, rows BLOB NOT NULL);
CREATE INDEX pieces_of_leg ON pieces (leg);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
"""


class Store:
    """One process at a time holds it. Its caller keeps threads from using it at once."""

    def __init__(self, path: Path, video: str) -> None:
        self.path = path
        with self._reporting():
            self.database = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            with self._reporting():
                self._claim(video)
        except InputError:
            self.close()
            raise

    def _claim(self, video: str) -> None:
        self.database.execute("PRAGMA locking_mode = EXCLUSIVE")
        if not self._ask("SELECT count(*) FROM sqlite_master"):
            self.database.executescript(f"BEGIN; {SCHEMA} COMMIT;")
        if self._ask("PRAGMA application_id") != APPLICATION_ID:
            raise InputError(f"{self.path} is not a counterflow work file")
        if self._ask("PRAGMA user_version") > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer counterflow: upgrade to open it")
        if (known := self._ask("SELECT max(description) FROM video")) not in (None, video):
            raise InputError(f"{self.path} holds work on another video ({known}): move it, or name another with --work")
        self._write(("DELETE FROM video", [()]), ("INSERT INTO video VALUES (?)", [(video,)]))  # which takes the lock

    def edits(self) -> list[tuple[Any, bool]]:
        """Every edit in order, and whether it has been undone."""
        with self._reporting():
            rows = self.database.execute("SELECT changes, undone FROM edits ORDER BY number")
            return [(json.loads(changes), bool(undone)) for changes, undone in rows]

    def add_edit(self, number: int, changes: Any) -> None:
        """It replaces any that were undone."""
        insert = "INSERT INTO edits (number, changes) VALUES (?, ?)", [(number, json.dumps(changes))]
        self._write(("DELETE FROM edits WHERE number >= ?", [(number,)]), insert)

    def undo_from(self, number: int) -> None:
        self._write(("UPDATE edits SET undone = number >= ?", [(number,)]))

    def pieces(self, segment: str) -> list[tuple[int, bytes]]:
        with self._reporting():
            return self.database.execute(
                "SELECT first, rows FROM pieces WHERE leg = ? ORDER BY rowid", (segment,)
            ).fetchall()

    def add_pieces(self, pieces: list[tuple[str, int, bytes]]) -> None:
        self._write(("INSERT INTO pieces VALUES (?, ?, ?)", pieces))

    def close(self) -> None:
        self.database.close()

    def _ask(self, query: str) -> Any:
        return self.database.execute(query).fetchone()[0]

    def _write(self, *statements: tuple[str, Iterable[tuple[Any, ...]]]) -> None:
        with self._reporting(), self.database:
            for statement, rows in statements:
                self.database.executemany(statement, rows)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise InputError(f"{self.path} is open in another viewer: use that one, or stop it") from error
            raise InputError(f"cannot keep work in {self.path} ({error}): choose another file with --work") from error
