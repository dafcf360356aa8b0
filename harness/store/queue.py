"""`results/queue.sqlite`: every job that waits to be judged, and a server's uploads.

A command adds its jobs as a batch, and takes them itself. A server takes the jobs that are in no batch. Those
stand in lanes, one for each author, and the lane whose last turn is longest ago goes next.
"""

import dataclasses
import hashlib
import json
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.common import clock
from harness.model.run import Run
from harness.model.submission import Submission, VersionKey
from harness.model.task import Task
from harness.model.verdict import Verdict
from harness.store.database import Database, Schema

FILE_NAME = "queue.sqlite"
State = Literal["waiting", "running", "done", "cancelled", "failed"]
# The `batch` of a server's jobs.
NO_BATCH = ""
# The lanes that are no author's, whose names never begin with a space.
FINALS = " finals"  # the leaders' further runs
AGAIN = " again"  # uploads that are judged again
TENSORS = " tensors"  # what a task's page needs from a judge
LOCAL = " local"  # a command's own jobs
# The `mode` of a job that is judged as for a rank, and cannot take one.
PRACTICE = "practice"
SCHEMA = Schema(
    1,
    """
    CREATE TABLE IF NOT EXISTS jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, run_id UNIQUE, person, author, lane, task, name, path,
        task_from, sha256, mode, submitted_at, state DEFAULT 'waiting', tries DEFAULT 0, finished_at,
        verdict, score_us, error DEFAULT '', disqualified DEFAULT '', batch DEFAULT '', item DEFAULT '',
        file DEFAULT '["", ""]', repeats DEFAULT 0, replaces_before DEFAULT '', method DEFAULT '',
        request DEFAULT '{}', problem DEFAULT '', was_started DEFAULT 0
    );
    CREATE TABLE IF NOT EXISTS answers (run_id PRIMARY KEY, answer);
    CREATE TABLE IF NOT EXISTS sources (sha256 PRIMARY KEY, source);
    CREATE TABLE IF NOT EXISTS records (run_id PRIMARY KEY, record);
    CREATE TABLE IF NOT EXISTS turns (lane PRIMARY KEY, turn);
    CREATE TABLE IF NOT EXISTS settings (name PRIMARY KEY, value);
    CREATE INDEX IF NOT EXISTS by_state ON jobs (state, batch, lane);
    CREATE INDEX IF NOT EXISTS by_author ON jobs (author, submitted_at);
    CREATE INDEX IF NOT EXISTS by_key ON jobs (author, item);
    CREATE INDEX IF NOT EXISTS unrecorded ON jobs (finished_at) WHERE method != '';
    """,
)
_LANES_IN_TURN = """
SELECT lane, min(id), count(*) FROM jobs LEFT JOIN turns USING (lane) WHERE state = 'waiting' AND batch = ''
GROUP BY lane ORDER BY ifnull(turn, 0), min(id)
"""


@dataclass(frozen=True)
class Job:
    """A submission that is to be judged, or was."""

    id: int
    run_id: str  # chosen before it is judged, so that a restart can tell whether it was recorded
    person: str  # who uploaded it; empty unless it is an upload
    author: str
    lane: str
    task: str
    name: str
    path: str
    task_from: str
    sha256: str
    mode: str
    submitted_at: str
    state: State  # `failed` if it was given up with no run
    tries: int  # that failed through no fault of its own, since it was last queued
    finished_at: str | None
    verdict: str | None
    score_us: float | None
    error: str  # why it has no verdict that counts, or is being tried again
    disqualified: str  # why its version is off the board
    batch: str  # the command that takes it
    item: str  # tells its file from the others of a batch, or a call from its author's others
    file: str  # JSON: the folder that a local file lies in, and why it could not be read
    repeats: int  # how often in a row it was queued again after it had ended
    replaces_before: str  # when an organiser last had it judged again
    method: str  # set if it leaves an answer and no record: a tool, or "judge"
    request: str  # JSON: the options that its caller asked for, and its tool's setting
    problem: str  # the hash of the text of a problem that came with it, which is among the sources
    was_started: int

    @property
    def version(self) -> VersionKey:
        return self.task, self.author, self.name, self.sha256

    @property
    def outcome(self) -> str:
        """How it stands, in one word."""
        if self.disqualified:
            return "disqualified"
        if self.verdict == Verdict.PASSED and self.error:
            return "disturbed"
        return self.verdict or self.state

    @property
    def is_attempt(self) -> bool:
        """Whether it is an upload that was, or will be, given a verdict of its own making."""
        is_our_fault = self.state == "failed" or self.verdict == Verdict.HARNESS_ERROR
        return bool(self.person) and not (is_our_fault or self.state == "cancelled")

    @property
    def is_pending(self) -> bool:
        return self.state in ("waiting", "running")


_COLUMNS = ", ".join(field.name for field in dataclasses.fields(Job))


class Queue:
    """The jobs of one results folder. Every change is on disk when its method returns."""

    def __init__(self, results: Path) -> None:
        self.database = Database(results / FILE_NAME, SCHEMA)
        self.transaction = self.database.transaction

    def add(
        self, submission: Submission, mode: str, lane: str, problem_text: str | None = None, **columns: str
    ) -> Job:
        """Add a job, with its source. `columns` may give its `person`, `batch`, `item` or the like."""
        texts = {submission.sha256: submission.source}
        if problem_text is not None:
            content = problem_text.encode(errors="replace")
            columns["problem"] = hashlib.sha256(content).hexdigest()
            texts[columns["problem"]] = content.decode()
        values = columns | {
            "run_id": _new_run_id(),
            "lane": lane,
            "mode": mode,
            "task": submission.task.name,
            "author": submission.author,
            "name": submission.name,
            "path": submission.path,
            "task_from": submission.task_from,
            "sha256": submission.sha256,
            "submitted_at": submission.submitted_at,
            "file": json.dumps([submission.folder, submission.problem]),
        }
        marks = ", ".join("?" * len(values))
        with self.transaction():
            for sha256, text in texts.items():
                self.database.query("INSERT OR IGNORE INTO sources VALUES (?, ?)", sha256, text)
            self.database.query(f"INSERT INTO jobs ({', '.join(values)}) VALUES ({marks})", *values.values())
            return self.where("id = last_insert_rowid()")[0]

    def take(self, batch: str) -> Job | None:
        """The job of a batch, or of a server, whose turn it is. It is now marked as running."""
        if batch:
            sql = """SELECT lane, id FROM jobs WHERE state = 'waiting' AND batch = ?
                ORDER BY lane, id LIMIT 1"""
        else:
            sql = f"{_LANES_IN_TURN} LIMIT 1"
        with self.transaction():
            rows = self.database.query(sql, *([batch] if batch else []))
            if not rows:
                return None
            lane, id = rows[0][:2]
            if not batch:
                self.database.query("REPLACE INTO turns SELECT ?, ifnull(max(turn), 0) + 1 FROM turns", lane)
            self.update(id, state="running", was_started=1)
            return self.get(id)

    def finish(self, job: Job, run: Run, error: str = "") -> None:
        """End a job whose run is on record. `error` says why that run gave it no verdict that counts."""
        with self.transaction():
            if job.lane != LOCAL:
                self.database.query("REPLACE INTO records VALUES (?, ?)", run.id, json.dumps(run.to_json()))
            self._end(job, state="done", verdict=run.verdict.value, score_us=run.score_us, error=error)

    def answer(self, job: Job, answer: bytes) -> None:
        """End a job that leaves no record."""
        with self.transaction():
            self.database.query("REPLACE INTO answers VALUES (?, ?)", job.run_id, answer)
            self._end(job, state="done")

    def answer_of(self, run_id: str) -> bytes | None:
        answer: bytes | None = self.database.value("SELECT answer FROM answers WHERE run_id = ?", run_id)
        return answer

    def forget_answers(self, before: str, most_bytes: int) -> None:
        """Delete the jobs that leave no record and ended before a time, or are beyond `most_bytes`."""
        sql = """SELECT finished_at FROM (
                SELECT finished_at, sum(length(answer)) OVER (ORDER BY finished_at DESC) AS total
                FROM jobs JOIN answers USING (run_id) WHERE method != ''
            ) WHERE total > ? LIMIT 1"""
        last = max(before, self.database.value(sql, most_bytes) or before)
        are_old = "FROM jobs WHERE method != '' AND finished_at <= ? AND state NOT IN ('waiting', 'running')"
        with self.transaction():
            self.database.query(f"DELETE FROM answers WHERE run_id IN (SELECT run_id {are_old})", last)
            self.database.query(f"DELETE {are_old}", last)
            self._forget_unused_sources()

    def give_up(self, job: Job, error: str) -> None:
        """End a job that has no run."""
        self._end(job, state="failed", error=error)

    def queue_again(self, job: Job, batch: str = NO_BATCH, repeats: int = 1) -> None:
        """Have a job that has ended judged again, with its time of submission."""
        with self.transaction():
            current = self.get(job.id)
            if current is None or current.run_id != job.run_id:  # someone else has just done so
                return
            self.update(
                job.id,
                state="waiting",
                batch=batch,
                lane=FINALS if job.lane == FINALS else AGAIN,
                run_id=_new_run_id(),
                repeats=repeats,
                tries=0,
                verdict=None,
                score_us=None,
            )

    def update(self, id: int, **values: object) -> None:
        columns = ", ".join(f"{column} = ?" for column in values)
        self.database.query(f"UPDATE jobs SET {columns} WHERE id = ?", *values.values(), id)

    def remove(self, condition: str, *parameters: object) -> None:
        """Delete the local jobs that meet an SQL condition, and the sources that no other job needs."""
        with self.transaction():
            self.database.query(f"DELETE FROM jobs WHERE lane = ? AND {condition}", LOCAL, *parameters)
            self._forget_unused_sources()

    def get(self, id: int) -> Job | None:
        found = self.where("id = ?", id) if 0 < id < 2**63 else []
        return found[0] if found else None

    def where(self, condition: str, *parameters: object) -> list[Job]:
        """The jobs that meet an SQL condition."""
        rows = self.database.query(f"SELECT {_COLUMNS} FROM jobs WHERE {condition}", *parameters)
        return [Job(*row) for row in rows]

    def count(self, *states: State) -> int:
        """How many of a server's jobs are in these states."""
        sql = """SELECT count(*) FROM jobs WHERE state IN (SELECT value FROM json_each(?))
            AND lane NOT IN (?, ?)"""
        return int(self.database.value(sql, json.dumps(states), LOCAL, TENSORS))

    def next_in_turn(self, most: int) -> list[Job]:
        """A server's first waiting jobs, in the order in which they will start."""
        sql = """SELECT id FROM jobs LEFT JOIN turns USING (lane) WHERE state = 'waiting' AND batch = ''
            ORDER BY row_number() OVER (PARTITION BY lane ORDER BY id), ifnull(turn, 0),
            min(id) OVER (PARTITION BY lane) LIMIT ?"""
        return [*filter(None, (self.get(id) for (id,) in self.database.query(sql, most)))]

    def ahead(self, job: Job) -> int:
        """How many of a server's waiting jobs will start before this one."""
        sql = "SELECT count(*) FROM jobs WHERE state = 'waiting' AND batch = '' AND lane = ? AND id < ?"
        in_own_lane = self.database.value(sql, job.lane, job.id)
        turns = in_own_lane + 1  # for the lanes whose turn comes before its own
        count = 0
        for lane, _, waiting in self.database.query(_LANES_IN_TURN):
            if lane == job.lane:
                turns = in_own_lane
            count += min(waiting, turns)
        return count

    def source(self, sha256: str) -> str | None:
        source: str | None = self.database.value("SELECT source FROM sources WHERE sha256 = ?", sha256)
        return source

    def submission(self, job: Job, task: Task) -> Submission:
        folder, problem = json.loads(job.file)
        return Submission(
            name=job.name,
            author=job.author,
            path=job.path,
            task=task,
            task_from=job.task_from,
            source=self.source(job.sha256) or "",
            problem=problem,
            submitted_at=job.submitted_at,
            folder=folder,
        )

    def record(self, run_id: str) -> bytes | None:
        """A copy of a server's run. It can be read while another process holds the records' lock."""
        text = self.database.value("SELECT record FROM records WHERE run_id = ?", run_id)
        return None if text is None else str(text).encode()

    def recorded_ids(self, only_ends: bool = False) -> Iterable[str]:
        """The ids of a server's runs, from the oldest. With `only_ends`, just the oldest and the newest."""
        ends = "rowid IN ((SELECT min(rowid) FROM records), (SELECT max(rowid) FROM records))"
        sql = f"SELECT run_id FROM records WHERE {ends if only_ends else 1} ORDER BY rowid"
        return [run_id for (run_id,) in self.database.query(sql)]

    def close(self) -> None:
        self.database.close()

    def _forget_unused_sources(self) -> None:
        """Call it straight after deleting jobs."""
        if self.database.value("SELECT changes()"):
            used = "SELECT sha256 FROM jobs UNION SELECT problem FROM jobs"
            self.database.query(f"DELETE FROM sources WHERE sha256 NOT IN ({used})")

    def _end(self, job: Job, **values: object) -> None:
        batch = job.batch if job.lane == LOCAL else NO_BATCH  # a command may have taken an upload over
        self.update(job.id, finished_at=clock.now(), batch=batch, **values)


def _new_run_id() -> str:
    return f"{re.sub('[-:]', '', clock.now())[:15]}-{secrets.token_hex(4)}"
