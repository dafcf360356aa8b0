"""A SQLite file that cannot be made again from the records, so each commit is synced to the disk."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import MachineError, UsageError

_BUSY_LIMIT_S = 30


class Schema(NamedTuple):
    """A database's tables. Changing them needs a new version, and a tested step in upgrade.py."""

    version: int
    script: str


class Database:
    """One connection, for any thread. Other processes may use the file meanwhile.

    It keeps a rollback journal, since a write-ahead log is not safe on a network file system.
    """

    def __init__(self, path: Path, schema: Schema) -> None:
        """Open the file, and make it if it is not there."""
        self.path = path
        self._lock = threading.RLock()
        with self._naming_errors():
            self._connect()
        [(version,)] = self.query("PRAGMA user_version")
        if version > schema.version:
            raise UsageError(f"{path} was written by a later kernelrank; use that one")
        if version == 0:
            script = f"BEGIN IMMEDIATE; {schema.script} PRAGMA user_version = {schema.version}; COMMIT;"
            with self._naming_errors():
                self._connection.executescript(script)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock, self._naming_errors():
            self._keep_file()
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of a query's first row, or None if it finds nothing."""
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The block's queries are all on disk when it ends, or none of them is. Blocks may be nested."""
        with self._lock, self._naming_errors():
            if self._connection.in_transaction:
                yield
                return
            self._keep_file()
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield

    def setting(self, name: str) -> Any:
        return self.value("SELECT value FROM settings WHERE name = ?", name)

    def set(self, name: str, value: object) -> None:
        self.query("REPLACE INTO settings VALUES (?, ?)", name, value)

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy, which only its owner can read."""
        temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        with self._lock, self._naming_errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary.touch(mode=0o600)
            with closing(sqlite3.connect(temporary)) as copy:
                self._connection.backup(copy)
            temporary.replace(path)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _connect(self) -> None:
        self._connection = sqlite3.connect(
            self.path, _BUSY_LIMIT_S, isolation_level=None, check_same_thread=False
        )
        self._connection.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;")
        self._inode = self.path.stat().st_ino

    def _keep_file(self) -> None:
        """Make sure that commits reach the disk. A deleted file is written again while it is open."""
        if self._connection.in_transaction:
            return
        try:
            status = self.path.stat()
        except FileNotFoundError:
            self.copy_to(self.path)
            self._connection.close()
            self._connect()
            return
        if status.st_ino != self._inode:
            raise MachineError(
                f"{self.path} was replaced while it was in use; start again to use the new one"
            )

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise MachineError(f"{self.path} cannot be used: {error}") from None


def require_intact(path: Path) -> None:
    """Refuse to go on without a file of a served competition. An empty one would silently start anew."""
    if not path.exists():
        state = "is missing"
    elif not path.stat().st_size:
        state = "is empty"
    else:
        return
    raise MachineError(
        f"{path} {state}, though a competition was served from these results. "
        "Restore it from a backup, or start a new competition with --out DIR"
    )
