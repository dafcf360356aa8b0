"""Copying a results folder while it is in use."""

import shutil
from contextlib import closing
from pathlib import Path

from harness.common.errors import UsageError
from harness.store.database import Database, Schema
from harness.store.gitignore import write_gitignore
from harness.store.queue import FILE_NAME as QUEUE_FILE
from harness.store.store import Store

# Marks a folder as a backup that may be written over. A server that goes on from it removes the mark.
MARKER = ".backup"
# A file in these folders never changes, so one that an earlier backup has is not copied again.
_FOLDERS = ("runs", "sources", "backups")
_FILES = ("rules.json", "runs.jsonl", "withdrawals.jsonl", "tasks.json")
# Any schema that this release can have written.
_AS_IT_IS = Schema(2, "")


def back_up(store: Store, folder: Path) -> None:
    """Copy all that cannot be made again to `folder`/results, which only its owner can read."""
    target = folder / "results"
    if not store.exists:
        raise UsageError(f"{store.results} holds no results to back up")
    if target.resolve().is_relative_to(store.results.resolve()):
        raise UsageError(f"{folder} holds the results themselves, or lies in them; name another folder")
    _require_earlier_backup(store, target)
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_gitignore(target, is_private=store.is_served)
    (target / MARKER).touch()
    # The databases go first, so that the records are no older than the queue that names them.
    for path in (store.accounts_file, store.results / QUEUE_FILE):
        if path.exists():
            with closing(Database(path, _AS_IT_IS)) as database:
                database.copy_to(target / path.relative_to(store.results))
    with store.reading():
        for name in _FILES:
            if (store.results / name).exists():
                _copy(store.results / name, target / name)
    for name in _FOLDERS:
        for path in (store.results / name).glob("[!.]*"):
            if path.is_file() and not (target / name / path.name).exists():
                _copy(path, target / name / path.name)


def _require_earlier_backup(store: Store, target: Path) -> None:
    """Refuse to write over anything but a backup whose runs are all here too."""
    if not target.exists() or not any(target.iterdir()):
        return
    theirs = target / store.runs_file.name
    is_behind = not theirs.exists() or _begins_with(store.runs_file, theirs)
    if not ((target / MARKER).exists() and is_behind):
        raise UsageError(f"{target} holds other results, which would be lost; name another folder")


def _begins_with(whole: Path, start: Path) -> bool:
    with whole.open("rb") as ours, start.open("rb") as theirs:
        return all(line == ours.readline() for line in theirs)


def _copy(source: Path, target: Path) -> None:
    temporary = target.with_name(f".{target.name}.tmp")
    target.parent.mkdir(exist_ok=True)
    shutil.copyfile(source, temporary)
    temporary.replace(target)
