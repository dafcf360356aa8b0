"""`results/server/server.sqlite`. Unlike the index, it cannot be made again, so each commit is synced."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.common.errors import MachineError, UsageError

# A change of the tables needs a new version, and a tested migration.
SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS settings (name PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS authors (name PRIMARY KEY, deadline, disqualified DEFAULT '');
CREATE TABLE IF NOT EXISTS people (
    folded PRIMARY KEY, name, team, email, is_organiser, banned DEFAULT '', token_hash UNIQUE
);
CREATE TABLE IF NOT EXISTS sources (sha256 PRIMARY KEY, source);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run_id UNIQUE, person, author, lane, task, name, path, task_from,
    sha256, mode, submitted_at, state DEFAULT 'waiting', tries DEFAULT 0, finished_at, verdict, score_us,
    error DEFAULT '', disqualified DEFAULT ''
);
CREATE TABLE IF NOT EXISTS records (entry INTEGER PRIMARY KEY, record);
CREATE TABLE IF NOT EXISTS turns (lane PRIMARY KEY, turn);
CREATE INDEX IF NOT EXISTS by_state ON entries (state, lane);
CREATE INDEX IF NOT EXISTS by_lane ON entries (lane, submitted_at);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_BUSY_LIMIT_S = 30


class Database:
    """One connection, for any thread. Other processes, such as `invite`, may use the file meanwhile."""

    def __init__(self, results: Path) -> None:
        self.folder = results / "server"
        self._lock = threading.RLock()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (ignore := self.folder / ".gitignore").exists():
            ignore.write_text("*\n")
        with self._naming_errors():
            self._connection = sqlite3.connect(
                self.folder / "server.sqlite", _BUSY_LIMIT_S, isolation_level=None, check_same_thread=False
            )
            [(version,)] = self.query("PRAGMA user_version")
            if version > SCHEMA_VERSION:
                raise UsageError(f"{self.folder} was written by a later kernelrank; use that one")
            self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if version == 0:
                self._connection.executescript(_SCHEMA)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock, self._naming_errors():
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The block's queries are all on disk when it ends, or none of them is."""
        with self._lock, self._naming_errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def setting(self, name: str) -> Any:
        return next(
            (value for (value,) in self.query("SELECT value FROM settings WHERE name = ?", name)), None
        )

    def set(self, name: str, value: object) -> None:
        self.query("REPLACE INTO settings VALUES (?, ?)", name, value)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise MachineError(f"results/server/server.sqlite cannot be used: {error}") from None
