"""Bringing a results folder of release 0.1 to today's layout. Each step is safe to stop and to repeat."""

import dataclasses
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import filelock

from harness.common import clock
from harness.common.errors import MachineError, UsageError
from harness.store.database import require_intact
from harness.store.gitignore import was_private
from harness.store.queue import LOCAL, Queue
from harness.store.rules_file import rules_from_json
from harness.store.store import Store

_SHARED_COLUMNS = """id, run_id, person, author, lane, task, name, path, task_from, sha256, mode,
    submitted_at, state, tries, finished_at, verdict, score_us, error, disqualified"""
_COPY_QUEUE = (
    f"DELETE FROM jobs WHERE lane != '{LOCAL}'",  # those of an upgrade that was stopped
    f"INSERT INTO jobs ({_SHARED_COLUMNS}) SELECT {_SHARED_COLUMNS} FROM old.entries",
    "UPDATE jobs SET error = 'the harness failed' WHERE verdict = 'harness-error'",
    "INSERT OR IGNORE INTO sources SELECT * FROM old.sources",
    "INSERT OR IGNORE INTO turns SELECT * FROM old.turns",
    """INSERT OR IGNORE INTO records SELECT run_id, record FROM old.records JOIN old.entries ON entry = id
        ORDER BY finished_at""",
    """INSERT OR IGNORE INTO settings SELECT * FROM old.settings
        WHERE name IN ('paused', 'device_model', 'device_kind', 'finals_after')""",
)
_KEEP_ONLY_ACCOUNTS = """
BEGIN IMMEDIATE;
DROP TABLE entries; DROP TABLE sources; DROP TABLE records; DROP TABLE turns; DROP TABLE authors;
DELETE FROM settings WHERE name != 'url';
ALTER TABLE people ADD COLUMN details DEFAULT '{}';
PRAGMA user_version = 2;
COMMIT;
"""


def upgrade(store: Store) -> None:
    """Upgrade the store's folder, if an earlier release has left a server or a batch in it."""
    batches = store.results / "batches"
    if store.accounts_file.exists() and _may_be_old(store):
        with store.lock:
            _split_server_database(store)
    if not store.rules_file.exists and was_private(store.results):
        require_intact(store.rules_file.path)
    if batches.is_dir() and store.writable:
        with store.lock:
            _queue_batches(store, batches)


def _may_be_old(store: Store) -> bool:
    """Release 0.1 had no file of rules. An upgrade that was stopped leaves its marker."""
    return not store.rules_file.exists or _marker(store).exists()


def _marker(store: Store) -> Path:
    return store.accounts_file.with_name("upgrading")


def _split_server_database(store: Store) -> None:
    """Schema 1 held the rules and the queue too. They move out, since every command now needs them."""
    path = store.accounts_file
    require_intact(path)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as old:
            version = old.execute("PRAGMA user_version").fetchone()[0]
            if version == 1:
                with filelock.FileLock(path.with_name("lock"), timeout=0):
                    old.execute("PRAGMA journal_mode = DELETE")  # which takes in a killed server's log
                    _marker(store).touch()
                    _copy_queue(store)
                    _copy_rules(store, old)
                    old.executescript(_KEEP_ONLY_ACCOUNTS)
            elif old.execute("SELECT 1 FROM people").fetchone():
                require_intact(store.rules_file.path)
    except filelock.Timeout:
        raise UsageError(f"an earlier kernelrank is serving {store.results}; stop it first") from None
    except sqlite3.DatabaseError as error:
        raise MachineError(f"{path} cannot be used: {error}") from None
    _marker(store).unlink(missing_ok=True)


def _copy_queue(store: Store) -> None:
    with closing(Queue(store.results)) as queue:
        queue.database.query("ATTACH ? AS old", str(store.accounts_file))
        with queue.transaction():
            for statement in _COPY_QUEUE:
                queue.database.query(statement)
            _join_reruns_to_uploads(queue)


def _join_reruns_to_uploads(queue: Queue) -> None:
    """After a change of task, schema 1 added a job for each version. Now an upload has that run itself."""
    for rerun in queue.where("lane = ' stale' ORDER BY id"):
        queue.database.query("DELETE FROM jobs WHERE id = ?", rerun.id)
        condition = "author = ? AND submitted_at = ? AND task = ? AND sha256 = ? AND person != ''"
        uploads = queue.where(condition, rerun.author, rerun.submitted_at, rerun.task, rerun.sha256)
        if uploads and rerun.state == "done":
            outcome = ("run_id", "state", "finished_at", "verdict", "score_us", "error")
            queue.update(uploads[0].id, **{name: getattr(rerun, name) for name in outcome})


def _copy_rules(store: Store, old: sqlite3.Connection) -> None:
    saved = old.execute("SELECT value FROM settings WHERE name = 'rules'").fetchone()
    authors = old.execute("SELECT name, deadline, disqualified FROM authors").fetchall()
    rules = dataclasses.replace(
        rules_from_json(json.loads(saved[0]) if saved else {}),
        best_version=True,
        extensions={name: clock.read(deadline) for name, deadline, _ in authors if deadline},
        disqualified={name: reason for name, _, reason in authors if reason},
        organisers=[name for (name,) in old.execute("SELECT name FROM people WHERE is_organiser")],
    )
    store.rules_file.change(lambda _: rules)


def _queue_batches(store: Store, folder: Path) -> None:
    """Each file of `results/batches/` held when the files of a stopped batch were submitted."""
    sql = """INSERT INTO jobs (lane, batch, item, submitted_at, sha256) SELECT ?1, ?2, ?3, ?4, ''
        WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE state = 'waiting' AND batch = ?2 AND item = ?3)"""
    files = [*folder.glob("????????????????.json")]
    locks = [*folder.glob("????????????????.lock")]
    if files:
        with closing(Queue(store.results)) as queue, queue.transaction():
            for file in files:
                with suppress(ValueError, AttributeError):  # release 0.1 passed over a damaged file too
                    for item, submitted_at in json.loads(file.read_bytes()).items():
                        clock.read(submitted_at)
                        queue.database.query(sql, LOCAL, file.stem, item, submitted_at)
    for file in (*files, *locks):
        file.unlink(missing_ok=True)
    with suppress(OSError):  # it may hold files of the user's own
        folder.rmdir()
