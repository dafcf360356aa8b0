"""A note of a batch that is under way, so that one which was stopped can go on.

It holds only when each file was submitted. The records say which were judged, so the two cannot disagree.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from harness import clock, files
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.terms import TermsByTask
from harness.model.verdict import Verdict
from harness.ranking.counting import is_current
from harness.store.store import Store
from harness.store.summary import version_number


@contextmanager
def journal(
    store: Store, command: object, submissions: Sequence[Submission], device: str, terms: TermsByTask
) -> Iterator[tuple[list[Run], list[Submission]]]:
    """The runs that the same `command` made before it was stopped, and what is left to judge."""
    path = store.results / "batches" / f"{_digest([command, device])}.json"
    lock = filelock.FileLock(path.with_suffix(".lock"))
    if not _acquired(lock):
        yield [], list(submissions)
        return
    try:
        before, keys = _read(path), [_digest([s.folder, s.path, s.row, s.sha256]) for s in submissions]
        stamps = {key: before.get(key, s.submitted_at) for key, s in zip(keys, submissions, strict=True)}
        files.replace(path, json.dumps(stamps).encode())
        dated = [
            dataclasses.replace(s, submitted_at=stamps[key]) for key, s in zip(keys, submissions, strict=True)
        ]
        done = _judged(store, dated, device, terms) if before else {}
        yield [*done.values()], [s for at, s in enumerate(dated) if at not in done]
        path.unlink()
    finally:
        lock.release()


def _acquired(lock: filelock.BaseFileLock) -> bool:
    """Not if the same command is running now: that one has not stopped."""
    with suppress(filelock.Timeout):
        return bool(lock.acquire(blocking=False))
    return False


def _read(path: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, AttributeError):
        return {key: at for key, at in json.loads(path.read_bytes()).items() if clock.read(at)}
    return {}


def _judged(
    store: Store, submissions: Sequence[Submission], device: str, terms: TermsByTask
) -> dict[int, Run]:
    index = store.read().index
    settled = index.where(lambda run: run.device == device and run.verdict is not Verdict.HARNESS_ERROR)
    settled &= index.where(lambda run: is_current(run, terms))
    runs, table = index.runs(settled), index.table[settled]
    keys = zip(table["version"].tolist(), table["submitted_us"].tolist(), strict=True)
    places = {key: place for place, key in enumerate(keys)}
    wanted = [
        (version_number((*s.row, s.sha256)), clock.to_us(clock.read(s.submitted_at))) for s in submissions
    ]
    return {at: runs[places[key]] for at, key in enumerate(wanted) if key in places}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
