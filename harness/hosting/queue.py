"""The entries that were sent to a server, and whose turn it is.

Each author has a lane. The lane whose last turn is longest ago goes next, with its oldest entry.
"""

import dataclasses
import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus
from typing import Literal

from harness.common import clock
from harness.hosting.database import Database
from harness.hosting.refusal import Refusal
from harness.hosting.rules import Rules
from harness.model.run import Run
from harness.model.submission import Submission, VersionKey
from harness.model.task import Task
from harness.model.verdict import Verdict

State = Literal["waiting", "running", "done", "cancelled", "failed"]
# The lanes of runs that nobody uploaded: the leaders' in the finals, and those after a task has changed.
# No author's name begins with a space.
FINALS, STALE = " finals", " stale"
_LANES = """
SELECT lane, min(id), count(*) FROM entries LEFT JOIN turns USING (lane) WHERE state = 'waiting'
GROUP BY lane ORDER BY ifnull(turn, 0), min(id)
"""


@dataclass(frozen=True)
class Entry:
    """One upload, or a further run of one."""

    id: int
    run_id: str  # chosen before it is judged, so that a restart can tell whether it was recorded
    person: str  # who uploaded it; empty for a further run
    author: str
    lane: str
    task: str
    name: str
    path: str
    task_from: str
    sha256: str
    mode: str
    submitted_at: str
    state: State
    tries: int  # that failed through no fault of its own
    finished_at: str | None
    verdict: str | None
    score_us: float | None
    error: str  # why it is `failed`, or is being tried again
    disqualified: str  # why its version is off the board

    @property
    def version(self) -> VersionKey:
        return self.task, self.author, self.name, self.sha256

    @property
    def outcome(self) -> str:
        return "disqualified" if self.disqualified else self.verdict or self.state

    @property
    def is_attempt(self) -> bool:
        """Whether it is an upload that was, or will be, given a verdict of its own making."""
        is_ours = self.state == "failed" or self.verdict == Verdict.HARNESS_ERROR
        return bool(self.person) and not (is_ours or self.state == "cancelled")

    @property
    def is_pending(self) -> bool:
        return self.state in ("waiting", "running")


_COLUMNS = ", ".join(field.name for field in dataclasses.fields(Entry))


class Queue:
    """Every change is on disk when its method returns."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, submission: Submission, mode: str, person: str, rules: Rules) -> Entry:
        """Take an entry, or refuse it if its author is at a limit."""
        with self._database.transaction():
            self._require_within_limits(submission, rules)
            # A version keeps its first name, so that its runs are pooled and a wrong one counts against it.
            for first in self.uploads_of(submission.author, submission.task.name, submission.sha256)[:1]:
                if first.disqualified:
                    raise Refusal(f"this version is disqualified: {first.disqualified}", HTTPStatus.FORBIDDEN)
                submission = dataclasses.replace(submission, name=first.name)
            return self._insert(submission, mode, person, submission.author)

    def add_reruns(self, submissions: Sequence[Submission], lane: str) -> None:
        """Call it within a transaction."""
        for submission in submissions:
            self._insert(submission, "leaderboard", "", lane)

    def take(self) -> Entry | None:
        """The entry whose turn it is, now marked as running."""
        with self._database.transaction():
            for lane, id, _ in self._database.query(f"{_LANES} LIMIT 1"):
                self._database.query("REPLACE INTO turns SELECT ?, ifnull(max(turn), 0) + 1 FROM turns", lane)
                self._update(id, state="running")
                return self.get(id)
        return None

    def finish(self, entry: Entry, run: Run) -> None:
        with self._database.transaction():
            self._database.query("REPLACE INTO records VALUES (?, ?)", entry.id, json.dumps(run.to_json()))
            outcome = {"verdict": run.verdict.value, "score_us": run.score_us, "error": ""}
            self._update(entry.id, state="done", finished_at=clock.now(), **outcome)

    def put_back(self, entry: Entry, tries: int, error: str = "") -> None:
        self._update(entry.id, state="waiting", tries=tries, error=error)

    def give_up(self, entry: Entry, error: str) -> None:
        self._update(entry.id, state="failed", finished_at=clock.now(), error=error)

    def cancel(self, id: int) -> None:
        with self._database.transaction():
            if (state := self.get(id).state) not in ("waiting", "cancelled"):
                raise Refusal(f"only a waiting entry can be cancelled; this is {state}", HTTPStatus.CONFLICT)
            self._update(id, state="cancelled", finished_at=clock.now())

    def disqualify(self, entry: Entry, reason: str) -> None:
        """Mark every upload of an entry's version."""
        with self._database.transaction():
            for upload in self.uploads_of(entry.author, entry.task, entry.sha256):
                self._update(upload.id, disqualified=reason)

    def uploads_of(self, author: str, task: str, sha256: str) -> list[Entry]:
        return self.where("lane = ? AND task = ? AND sha256 = ? ORDER BY id", author, task, sha256)

    def get(self, id: int) -> Entry:
        for entry in self.where("id = ?", id) if 0 < id < 2**63 else ():
            return entry
        raise Refusal("there is no such entry", HTTPStatus.NOT_FOUND)

    def where(self, condition: str, *parameters: object) -> list[Entry]:
        rows = self._database.query(f"SELECT {_COLUMNS} FROM entries WHERE {condition}", *parameters)
        return [Entry(*row) for row in rows]

    def of(self, author: str, task: str | None = None, most: int = -1) -> list[Entry]:
        """An author's uploads, newest first, and any further run that found one at fault."""
        own = "(lane = ?1 OR lane IN (?2, ?3) AND author = ?1 AND verdict IN ('wrong', 'unfair'))"
        condition = f"{own} AND task = ifnull(?4, task) ORDER BY id DESC LIMIT ?5"
        return self.where(condition, author, FINALS, STALE, task, most)

    def count(self, *states: State) -> int:
        sql = "SELECT count(*) FROM entries WHERE state IN (SELECT value FROM json_each(?))"
        return int(self._database.query(sql, json.dumps(states))[0][0])

    def ahead(self, entry: Entry) -> int:
        """How many of the entries that now wait will start before this one."""
        sql = "SELECT count(*) FROM entries WHERE state = 'waiting' AND lane = ? AND id < ?"
        [(own,)] = self._database.query(sql, entry.lane, entry.id)
        count, turns = 0, own + 1  # a lane that is before its own gets one turn more
        for lane, _, waiting in self._database.query(_LANES):
            turns = own if lane == entry.lane else turns
            count += min(waiting, turns)
        return count

    def source(self, entry: Entry) -> str:
        return str(self._database.query("SELECT source FROM sources WHERE sha256 = ?", entry.sha256)[0][0])

    def record(self, entry: Entry) -> bytes | None:
        """A copy of its line in the records, which can be read while another process holds their lock."""
        found = self._database.query("SELECT record FROM records WHERE entry = ?", entry.id)
        return found[0][0].encode() if found else None

    def submission(self, entry: Entry, task: Task) -> Submission:
        details = entry.name, entry.author, entry.path, task, entry.task_from
        return Submission(*details, self.source(entry), "", entry.submitted_at)

    def _require_within_limits(self, submission: Submission, rules: Rules) -> None:
        sql = "SELECT count(*) FROM entries WHERE state = 'waiting' AND lane = ?"
        if (waiting := self._database.query(sql, submission.author)[0][0]) >= rules.most_waiting:
            problem = f"the limit of waiting entries is {rules.most_waiting}, and you have {waiting}"
            raise Refusal(f"{problem}; cancel one, or wait", HTTPStatus.TOO_MANY_REQUESTS)
        hour = timedelta(hours=1)
        since = clock.from_us(clock.to_us(clock.read(submission.submitted_at) - hour))
        sql = """SELECT submitted_at FROM entries WHERE lane = ? AND submitted_at > ?
            AND state != 'failed' AND verdict IS NOT ? ORDER BY 1 DESC LIMIT 1 OFFSET ?"""
        ours = Verdict.HARNESS_ERROR.value
        for (at,) in self._database.query(sql, submission.author, since, ours, rules.most_an_hour - 1):
            again = clock.label(clock.read(at).replace(microsecond=0) + hour + timedelta(seconds=1))
            problem = f"the limit is {rules.most_an_hour} an hour, and you have reached it"
            raise Refusal(f"{problem}; you can submit again at {again}", HTTPStatus.TOO_MANY_REQUESTS)

    def _insert(self, submission: Submission, mode: str, person: str, lane: str) -> Entry:
        self._database.query(
            "INSERT OR IGNORE INTO sources VALUES (?, ?)", submission.sha256, submission.source
        )
        run_id = f"{re.sub('[-:]', '', clock.now())[:15]}-{secrets.token_hex(4)}"
        values = {
            "run_id": run_id,
            "person": person,
            "lane": lane,
            "task": submission.task.name,
            "mode": mode,
        }
        own = ("author", "name", "path", "task_from", "sha256", "submitted_at")
        values |= {key: getattr(submission, key) for key in own}
        sql = f"INSERT INTO entries ({', '.join(values)}) VALUES (?{', ?' * (len(values) - 1)})"
        self._database.query(sql, *values.values())
        return self.where("run_id = ?", run_id)[0]

    def _update(self, id: int, **values: object) -> None:
        columns = ", ".join(f"{column} = ?" for column in values)
        self._database.query(f"UPDATE entries SET {columns} WHERE id = ?", *values.values(), id)
