"""A command's own jobs in the queue.

A batch has a name. If a command that was stopped is given again, it finds its batch by that name, and so
when each of its files was first submitted.
"""

import dataclasses
import hashlib
import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from harness.common import clock
from harness.common.errors import MachineError
from harness.common.locks import Lock
from harness.model.submission import Submission
from harness.store.queue import LOCAL, NO_BATCH, Job, Queue

# How long the jobs of a batch that was stopped are kept.
_KEPT = timedelta(days=30)


class Batch:
    """The jobs that one command has added to the queue, and takes itself."""

    def __init__(self, queue: Queue, name: str) -> None:
        self._queue = queue
        self.name = name
        sql = "SELECT item, submitted_at FROM jobs WHERE batch = ? AND lane = ?"
        self._first_times = dict(queue.database.query(sql, name, LOCAL))

    @property
    def was_stopped(self) -> bool:
        """Whether the same command has added it before, and did not finish."""
        return bool(self._first_times)

    def with_first_time(self, submission: Submission) -> Submission:
        """A submission with the time that it had when the command was first given, if it was."""
        first_time = self._first_times.get(_item(submission), submission.submitted_at)
        return dataclasses.replace(submission, submitted_at=first_time)

    def fill(
        self, waiting: Sequence[Submission], done: Sequence[Submission], mode: str, method: str = ""
    ) -> None:
        """Make these the batch's jobs."""
        long_ago = clock.from_us(clock.to_us(clock.read(clock.now()) - _KEPT))
        with self._queue.transaction():
            self._queue.remove("batch = ?", self.name)
            self._queue.remove("substr(run_id, 1, 8) < ?", long_ago[:10].replace("-", ""))
            for state, submissions in (("done", done), ("waiting", waiting)):
                for it in submissions:
                    self._queue.add(
                        it, mode, LOCAL, batch=self.name, item=_item(it), state=state, method=method
                    )

    def take(self) -> Job | None:
        return self._queue.take(self.name)


@contextmanager
def open_batch(queue: Queue, command: object | None) -> Iterator[Batch]:
    """A batch for the block. Named by a `command`, it stays in the queue if the block is stopped."""
    name = _digest(command) if command else secrets.token_hex(8)
    lock = _lock_of(queue, name)
    if not lock.try_acquire():  # the same command is running now, so it has not stopped
        with open_batch(queue, None) as batch:
            yield batch
        return
    try:
        yield Batch(queue, name)
        queue.remove("batch = ?", name)
    except BaseException:
        if not command:  # one that was given up stays, so that its version keeps its time of submission
            _tidy(queue, name)
        raise
    finally:
        _lock_path(queue, name).unlink(missing_ok=True)
        lock.release()


def reclaim_uploads(queue: Queue) -> None:
    """Give a server back the uploads that a command took over, and left unjudged when it was stopped."""
    sql = "SELECT DISTINCT batch FROM jobs WHERE state IN ('waiting', 'running') AND batch != ? AND lane != ?"
    for (name,) in queue.database.query(sql, NO_BATCH, LOCAL):
        lock = _lock_of(queue, name)
        if lock.try_acquire():
            sql = "UPDATE jobs SET state = 'waiting', batch = ? WHERE batch = ? AND lane != ?"
            queue.database.query(sql, NO_BATCH, name, LOCAL)
            _lock_path(queue, name).unlink(missing_ok=True)
            lock.release()


def unjudged_times(queue: Queue, submission: Submission) -> list[str]:
    """When this version was submitted to commands that were stopped, or gave it up, before it had a run."""
    jobs = queue.where("author = ? AND lane = ? AND state != 'done'", submission.author, LOCAL)
    return [job.submitted_at for job in jobs if job.version == (*submission.row, submission.sha256)]


def _tidy(queue: Queue, name: str) -> None:
    with suppress(MachineError):  # the error that stopped the batch says more
        queue.remove("batch = ? AND state != 'failed'", name)


def _lock_of(queue: Queue, name: str) -> Lock:
    """The lock that the command of a batch holds while it runs."""
    return Lock(_lock_path(queue, name), "", lambda step: None)


def _lock_path(queue: Queue, name: str) -> Path:
    return queue.database.path.with_name(f".batch-{name}.lock")


def _item(submission: Submission) -> str:
    return _digest([submission.folder or None, submission.path, submission.row, submission.sha256])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
