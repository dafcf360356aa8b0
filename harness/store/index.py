"""The SQLite index, which spares each command from reading all of `runs.jsonl`.

All that it holds is derived, so it is made again whenever it is missing, damaged or out of date. It is
trusted while the records' size, inode and times are as it knew them; otherwise a checksum says whether the
file has merely grown.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from harness.common import files
from harness.common.errors import MachineError
from harness.model.device_kind import KINDS
from harness.model.emulation import VERSIONS
from harness.model.run import CHECK, Run
from harness.model.submission import EntryKey
from harness.store.records import parse_briefly, parse_run
from harness.store.scan import scan
from harness.store.summary import Summary

_Result = TypeVar("_Result")
# Raise it with any change to how runs are summarised or ranked, or to what counts as a sound record.
_LAYOUT = 4
# A row's id in `runs` is its place in the order of recording. `board_keys` spares a scan of all runs to find
# the boards. shared_runs.py fills `shared`, and ranking/boards.py the last two tables.
_SCHEMA = f"""
CREATE TABLE extent (stamp, bytes, lines, checksum, ends_a_line);
INSERT INTO extent VALUES ('', 0, 0, 0, 1);
CREATE TABLE problems (text);
CREATE TABLE runs ({", ".join(Summary._fields)}, UNIQUE (id));
CREATE TABLE board_keys (task, device, device_kind, PRIMARY KEY (task, device, device_kind)) WITHOUT ROWID;
CREATE TABLE shared (item, file, PRIMARY KEY (item, file)) WITHOUT ROWID;
CREATE INDEX by_file ON shared (file);
CREATE TABLE boards (board PRIMARY KEY, last_run, basis, usual_control_us, withdrawn);
CREATE TABLE entries (
    board, author, submission, score_us, low_us, high_us, submitted_at, narrow, row,
    stale, late, disturbed, withdrawn, checked_only, PRIMARY KEY (board, author, submission)
);
"""
# Made after the first records are in, which is quicker than keeping them sorted row by row.
_INDEXES = (
    "by_entry ON runs (task, author, submission)",
    "by_control ON runs (task, device, device_kind, control_us)",
)
_METHODS = [kind.method for kind in KINDS.values()]
_VERSION = zlib.crc32(f"{_LAYOUT} {_SCHEMA} {_METHODS} {CHECK} {VERSIONS}".encode()) >> 1
_CHUNK_BYTES = 1 << 18


class Index:
    """Answers questions about a store's runs. Each answer reflects the file as it is at that moment."""

    def __init__(self, runs_file: Path, lock: Callable[[], AbstractContextManager[object]]) -> None:
        self._runs_file = runs_file
        self._file = runs_file.with_name(".index.sqlite")
        self._lock = lock
        self._in_memory: sqlite3.Connection | None = None

    def use(self, work: Callable[[sqlite3.Connection], _Result], appended: bool = False) -> _Result:
        """Bring the index up to date and call `work`, in one transaction."""
        with self._lock():
            if self._in_memory:
                with suppress(sqlite3.DatabaseError):
                    return self._transact(self._in_memory, work, appended)
            if self._runs_file.exists():
                for afresh in (False, True):
                    with suppress(sqlite3.DatabaseError, OSError), closing(self._open(afresh)) as database:
                        return self._transact(database, work, appended)
            # The folder is read-only, or the disk is full.
            self._in_memory = _with_tables(sqlite3.connect(":memory:", check_same_thread=False))
            return self._transact(self._in_memory, work, appended)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.use(lambda database: database.execute(sql, parameters).fetchall())

    def append(self, lines: bytes) -> None:
        """Add records to the file, and to the index."""
        with self._lock():
            self.use(lambda _: None)
            files.append_line(self._runs_file, lines)
            self.use(lambda _: None, appended=True)

    def tasks(self) -> set[str]:
        """The names of the tasks that have runs."""
        return {task for (task,) in self.query("SELECT task FROM board_keys")}

    def entries(self) -> list[EntryKey]:
        return self.query("SELECT DISTINCT task, author, submission FROM runs")

    def summaries(self, entry: EntryKey) -> list[Summary]:
        return self.use(lambda database: summaries_of(database, entry))

    def summaries_by_id(self, run_ids: Sequence[str]) -> dict[str, Summary]:
        """The summaries of those of these runs that are on record."""
        rows = self.query("SELECT runs.* FROM json_each(?) JOIN runs ON runs.id = value", json.dumps(run_ids))
        return {summary.id: summary for summary in map(Summary._make, rows)}

    def runs(self, condition: str = "1", *parameters: object) -> list[Run]:
        """The whole records that meet an SQL condition, in the order of recording."""
        offsets = self.query(f"SELECT offset FROM runs WHERE {condition} ORDER BY rowid", *parameters)
        return [self.run_at(offset) for (offset,) in offsets]

    def line_at(self, offset: int) -> bytes:
        with self._runs_file.open("rb") as file:
            file.seek(offset)
            return file.readline()

    def run_at(self, offset: int, briefly: bool = False) -> Run:
        with suppress(ValueError):
            return (parse_briefly if briefly else parse_run)(self.line_at(offset))
        raise MachineError("results/runs.jsonl was changed while it was being read; try again")

    def _open(self, afresh: bool) -> sqlite3.Connection:
        if afresh:
            for path in self._file.parent.glob(".index.*"):
                path.unlink()
        database = sqlite3.connect(self._file)
        database.execute("PRAGMA synchronous = OFF")  # one that a power cut has damaged is made again
        database.execute("PRAGMA cache_size = -128000")
        return _with_tables(database) if afresh else database

    def _transact(
        self, database: sqlite3.Connection, work: Callable[[sqlite3.Connection], _Result], appended: bool
    ) -> _Result:
        if database.execute("PRAGMA user_version").fetchone() != (_VERSION,):
            raise sqlite3.DatabaseError("the index is of another release")
        known_stamp, *extent = database.execute("SELECT * FROM extent").fetchone()
        with database:
            stamp = self._stamp()
            if stamp != known_stamp:
                records = self._runs_file if stamp else Path(os.devnull)
                _read_on(database, records, appended, *extent)
                database.execute("UPDATE extent SET stamp = ?", [stamp])
            return work(database)

    def _stamp(self) -> str:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = self._runs_file.stat()
            return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
        return ""


def summaries_of(database: sqlite3.Connection, entry: EntryKey) -> list[Summary]:
    """An entry's runs on all devices, in the order of recording."""
    sql = "SELECT * FROM runs WHERE task = ? AND author = ? AND submission = ? ORDER BY rowid"
    return [*map(Summary._make, database.execute(sql, entry))]


def _with_tables(database: sqlite3.Connection) -> sqlite3.Connection:
    database.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {_VERSION}; COMMIT;")
    return database


def _read_on(
    database: sqlite3.Connection, path: Path, appended: bool, size: int, count: int, crc: int, ended: bool
) -> None:
    """Index the lines after the first `size` bytes, which must be as they were.

    Those bytes held `count` lines and had the checksum `crc`. `ended` is whether they ended with a newline.
    """
    with path.open("rb") as file:
        has_only_grown = ended and (appended or _checksum(file, 0, size, 0) == crc)
        if not has_only_grown:
            raise sqlite3.DatabaseError("the records were edited")
        end = file.seek(0, os.SEEK_END)
        crc = _checksum(file, size, end, crc)
        last_byte = os.pread(file.fileno(), 1, max(0, end - 1))
        ended = last_byte in (b"", b"\n")
    (last_run,) = database.execute("SELECT ifnull(max(rowid), 0) FROM runs").fetchone()
    for lines in scan(path, size, end):
        # Of lines with one id, the first stands.
        sql = f"INSERT OR IGNORE INTO runs VALUES (?{', ?' * (len(Summary._fields) - 1)})"
        database.executemany(sql, [line for line in lines if isinstance(line, tuple)])
        for number, line in enumerate(lines, count + 1):
            if isinstance(line, str):
                problem = f"skipped line {number} of results/runs.jsonl: {line}"
                database.execute("INSERT INTO problems VALUES (?)", [problem])
        count += len(lines)
    sql = "INSERT OR IGNORE INTO board_keys SELECT task, device, device_kind FROM runs WHERE rowid > ?"
    database.execute(sql, [last_run])
    for index in _INDEXES:
        database.execute(f"CREATE INDEX IF NOT EXISTS {index}")
    database.execute(
        "UPDATE extent SET (bytes, lines, checksum, ends_a_line) = (?, ?, ?, ?)", [end, count, crc, ended]
    )


def _checksum(file: BinaryIO, start: int, end: int, crc: int) -> int:
    """Carry a CRC on over part of a file."""
    file.seek(start)
    for offset in range(start, end, _CHUNK_BYTES):
        crc = zlib.crc32(file.read(min(_CHUNK_BYTES, end - offset)), crc)
    return crc
