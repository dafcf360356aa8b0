"""All that the routes can do, and who may do it."""

import dataclasses
import math
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from http import HTTPStatus
from pathlib import Path

from harness.common import clock
from harness.common.errors import UsageError
from harness.common.locks import Lock
from harness.common.text import printable
from harness.formats.starters import starters
from harness.model.job import Options
from harness.model.refusal import Refusal
from harness.model.rules import Rules
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.task import Task
from harness.model.verdict import Verdict
from harness.server.accounts import LONGEST_NAME, Accounts, Person
from harness.server.schedule import Schedule, schedule_of
from harness.server.status import Status, judged_status, waiting_message
from harness.service import uploads
from harness.service.copies import Copies
from harness.service.draining import Drainer
from harness.service.finals import Finals
from harness.service.opening import as_shown_now
from harness.service.organising import Organising
from harness.service.publisher import Publisher, Standings
from harness.service.service import Service
from harness.service.tensors import Tensors
from harness.service.wire import without_secrets
from harness.store.queue import LOCAL, Job
from harness.store.records import parse_run
from harness.store.shared_runs import keep_private
from harness.submission.helpers import forget_files
from harness.submission.read import read_submission

# A script that posts a form opens no page after it.
_NOTICE_KEPT_S = 10


def now() -> datetime:
    return clock.read(clock.now())


def _is_organiser(person: Person | None) -> bool:
    return person is not None and person.is_organiser


class Site:
    """Takes uploads, and says how they stand. Its methods may be called from any thread."""

    def __init__(self, service: Service, options: Options, accepts_problems: bool = False) -> None:
        self.service = service
        self.options = options
        self.accepts_problems = accepts_problems
        self.url = ""  # the address that people use, once it is being served
        self.competition = service.competition
        self.store = service.store
        self.note = service.listener
        self.queue = service.queue
        self.accounts = Accounts(self.store, self.queue)
        self.drainer = Drainer(service, options)
        self.publisher = Publisher(service)
        self.finals = Finals(service, self.publisher)
        self.organising = Organising(service, self.drainer.wake)
        self.tensors = Tensors(service, self.drainer)
        self.copies = Copies(service)
        self._starter_languages: dict[str, list[str]] = {}  # by task
        self._notices: dict[str, tuple[float, str]] = {}  # each with when it was given
        self._lock_file = self.store.results / ".server.lock"
        self._lock = Lock(self._lock_file, "", lambda step: None)

    @contextmanager
    def open(self, on_recorded: Callable[[Run], None] = lambda run: None) -> Iterator[None]:
        """Keep the boards current for the block, which is to call `drainer.run`."""

        def recorded(run: Run) -> None:
            self.publisher.wake()
            on_recorded(run)

        with ExitStack() as cleanup:
            cleanup.callback(self.accounts.close)
            if not self._lock.try_acquire():
                raise UsageError(f"another server is using {self.store.results}; stop it, or use --out DIR")
            cleanup.callback(self._lock.release)
            self.drainer.on_recorded = recorded
            publishing = threading.Thread(target=self.publisher.run, args=[self._upkeep], daemon=True)
            publishing.start()
            cleanup.callback(self.service.publish)
            cleanup.callback(publishing.join)
            cleanup.callback(self.publisher.stop)
            yield

    @property
    def rules(self) -> Rules:
        return self.store.rules

    @property
    def device(self) -> str:
        """The model that entries are judged on; empty until the first judge has started."""
        device = self.drainer.served_device
        return device[0] if device else ""

    @property
    def device_kind(self) -> str:
        device = self.drainer.served_device
        return device[1] if device else "cuda"

    @property
    def frozen_at(self) -> datetime | None:
        return self.rules.freeze_at(now())

    def tasks(self, viewer: Person | None) -> list[Task]:
        """The tasks that have opened. An organiser sees them all."""
        rules = self.rules
        at = now()
        return [
            task
            for task in self.competition.tasks.values()
            if _is_organiser(viewer) or rules.is_open(at, task.name)
        ]

    def upcoming_tasks(self, viewer: Person | None) -> list[Task]:
        """The others, once the competition itself has opened. Only their names and times may be shown."""
        shown = {task.name for task in self.tasks(viewer)}
        others = [task for task in self.competition.tasks.values() if task.name not in shown]
        return others if self.rules.is_open(now()) else []

    def open_tasks(self, viewer: Person) -> list[Task]:
        """The tasks that have opened, or a refusal that says when the first does."""
        tasks = self.tasks(viewer)
        if not tasks:
            first = min(self.competition.tasks, key=lambda task: self.rules.opening_of(task) or now())
            self.require_open(viewer, now(), first)
        return tasks

    def task(self, viewer: Person | None, name: str) -> Task:
        self.require_open(viewer, now())
        names = {known.lower(): known for known in self.competition.names}  # popcorn-cli sends lower case
        try:
            task = self.competition.task(name if name in self.competition.names else names.get(name, name))
        except UsageError:
            tasks = ", ".join(self.competition.tasks)
            raise Refusal(
                f"there is no task {name[:80]!r}; the tasks are {tasks}", HTTPStatus.NOT_FOUND
            ) from None
        self.require_open(viewer, now(), task.name)
        return as_shown_now(task, self.competition, self.rules)

    def starter_languages(self, task: Task) -> list[str]:
        if task.name not in self._starter_languages:
            self._starter_languages[task.name] = [*starters(task)]
        return self._starter_languages[task.name]

    def schedule(self, task: Task, person: Person | None) -> Schedule:
        return schedule_of(task, self.rules, person.author if person else "", now())

    def tell(self, person: Person, notice: str) -> None:
        """Have the next page that someone opens say what their form has done."""
        self._notices[person.name] = time.monotonic(), notice

    def take_notice(self, person: Person) -> str:
        given_at, notice = self._notices.pop(person.name, (0, ""))
        return notice if time.monotonic() - given_at < _NOTICE_KEPT_S else ""

    def standings(self, viewer: Person | None) -> Standings:
        """The standings that someone may see. Only an organiser sees past a freeze."""
        if _is_organiser(viewer):
            return self.publisher.live
        self.require_open(viewer, now())
        public = self.publisher.public
        freeze = self.rules.freeze_at(now())
        if freeze and public.frozen_at != freeze:
            return Standings(frozen_at=freeze)  # the frozen boards are still being worked out
        return public

    def submit(
        self,
        person: Person,
        file_name: str,
        content: bytes,
        task: str | None,
        mode: str,
        received_at: str,
        may_be_double_tap: bool = False,
    ) -> Status:
        """Take an upload whose last byte came at `received_at`. It is on disk when this returns."""
        self.require_open(person, clock.read(received_at))
        submission = self._read(file_name, content, task and self.task(person, task).name)
        with self.queue.transaction():
            same = may_be_double_tap and uploads.just_sent(
                self.queue, submission, person.author, mode, received_at
            )
            if not same:
                # After the commit, its place could be read only once a judge's own commit had ended.
                return self.status(person, self.queue_upload(person, submission, mode, received_at))
        return self.status(person, same)

    def queue_upload(
        self,
        person: Person,
        submission: Submission,
        mode: str,
        received_at: str,
        problem_text: str | None = None,
        **columns: str,
    ) -> Job:
        self._require_may_submit(person, submission.task, mode, clock.read(received_at))
        submission = dataclasses.replace(submission, author=person.author, submitted_at=received_at)
        job = uploads.add_upload(
            self.queue, submission, mode, self.rules, problem_text, person=person.name, **columns
        )
        self.drainer.wake()
        return job

    def job(self, viewer: Person | None, id: int, to_change: bool = False, may_be_call: bool = False) -> Job:
        """An upload, for its team or an organiser; for anyone to read once sources are published."""
        rules = self.rules
        is_public = rules.sources_public and rules.is_open(now()) and not to_change
        if not (viewer or is_public):
            raise Refusal("entries are private; sign in, or send your token", HTTPStatus.UNAUTHORIZED)
        job = self.queue.get(id)
        if job is None or job.lane == LOCAL or (job.method and not may_be_call):
            raise Refusal("there is no such entry", HTTPStatus.NOT_FOUND)
        if _is_organiser(viewer):
            return job
        # A further run is the organiser's. Its author sees one that took their version off the board.
        is_faulty = job.verdict in (Verdict.WRONG, Verdict.UNFAIR)
        if viewer and viewer.author == job.author and (job.person or is_faulty):
            return job
        is_after_freeze = rules.freeze and clock.read(job.submitted_at) > rules.freeze
        is_disqualified = job.disqualified or job.author in rules.disqualified  # its page would say why
        is_held_back = is_after_freeze or is_disqualified or not rules.is_open(now(), job.task)
        if is_public and job.person and job.verdict and not is_held_back:
            return job
        raise Refusal("that entry is someone else's", HTTPStatus.FORBIDDEN)

    def cancel(self, person: Person, id: int, even_if_running: bool = False) -> None:
        """Cancel an upload that waits for its first run, or one that is running and could take no rank."""
        with self.queue.transaction():
            job = self.job(person, id, to_change=True, may_be_call=even_if_running)
            could_rank = job.mode == "leaderboard" and job.author not in self.rules.organisers
            is_stopped = job.state == "running" and even_if_running and not could_rank
            if not (is_stopped or job.state in ("waiting", "cancelled")):
                raise Refusal(
                    f"only a waiting entry can be cancelled; this is {job.state}", HTTPStatus.CONFLICT
                )
            if job.repeats:
                raise Refusal(
                    "this entry is being judged again, so it cannot be cancelled", HTTPStatus.CONFLICT
                )
            self.queue.update(id, state="cancelled", finished_at=clock.now())
        if is_stopped:
            self.drainer.cancel(id)

    def progress_mark(self, id: int) -> object:
        """A value that changes when a job's status may have. It costs no query."""
        return self.drainer.ended_count, self.drainer.step_of(id), self.publisher.as_of

    def status(self, viewer: Person | None, job: Job) -> Status:
        if job.state == "waiting":
            ahead = self.queue.ahead(job)
            is_paused = self.drainer.is_paused or bool(self.drainer.problem)
            wait_s = None if is_paused else self._wait_s(ahead)
            return Status(job, waiting_message(job, ahead + 1, wait_s, is_paused), ahead + 1, wait_s)
        if job.state == "running":
            return Status(job, f"running: {self.drainer.step_of(job.id)}")
        if job.state == "failed":
            return Status(job, f"not judged, through no fault of its own: {job.error}")
        run = self.run_of(job)
        if run is None:
            return Status(job, job.state)
        is_on_boards = self.publisher.as_of > (job.finished_at or "")
        if run.rankable and not is_on_boards:
            return Status(job, run.verdict.value, run=without_secrets(run))
        return judged_status(job, run, self.standings(viewer), self.store.index)

    def run_of(self, job: Job) -> Run | None:
        record = self.queue.record(job.run_id)
        return parse_run(record) if record else None

    def source_of(self, job: Job) -> str:
        return self.queue.source(job.sha256) or ""

    def _upkeep(self) -> None:
        """Mend what has been deleted under the server, and queue what is due."""
        self.accounts.database.setting("url")  # any use of the file mends it
        keep_private(self.store)
        if not self._lock_file.exists():
            self._lock.try_acquire()  # each thread has a hold of its own, so this one makes the file again
        self.finals.go_on()

    def require_open(self, person: Person | None, at: datetime, task: str = "") -> None:
        """Refuse all but organisers before the competition opens, or this task if one is named."""
        rules = self.rules
        opens = rules.opening_of(task)
        if opens and at < opens and not _is_organiser(person):
            what = f"the task {task}" if rules.is_open(at) else "the competition"
            raise Refusal(f"{what} opens at {clock.label(opens)}", HTTPStatus.FORBIDDEN)

    def _require_may_submit(self, person: Person, task: Task, mode: str, at: datetime) -> None:
        self.require_open(person, at, task.name)
        bars = {"banned": person.banned, "disqualified": self.rules.disqualified.get(person.author)}
        for what, reason in bars.items():
            if reason:
                raise Refusal(f"you are {what}, so this entry was not taken: {reason}", HTTPStatus.FORBIDDEN)
        closed = self.rules.closing_of(task.name, task.deadline, person.author)
        if mode == "leaderboard" and closed and at > closed and not person.is_organiser:
            what = (
                "the end of the late period" if self.rules.of_task(task.name).late_hours else "the deadline"
            )
            practise = (
                "You can still practise: have it checked and timed for no rank, which is the mode `benchmark`"
            )
            raise Refusal(f"{what} of {task.name} was {clock.label(closed)}. {practise}")

    def _wait_s(self, ahead: int) -> int | None:
        durations_s = self.drainer.durations_s.copy()
        devices = self.drainer.devices
        if not (durations_s and devices):
            return None
        runs = ahead + self.queue.count("running") / 2
        return math.ceil(statistics.fmean(durations_s) * runs / len(devices))

    def _read(self, file_name: str, content: bytes, task: str | None) -> Submission:
        """Read an upload as a local file is read."""
        name = Path(printable(file_name.replace("\\", "/").rpartition("/")[2].strip()) or "entry.py")
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "upload.zip" if name.suffix.lower() == ".zip" else "upload.py")
            file.write_bytes(content)
            submission = read_submission(file, self.competition, task or None)
        forget_files()
        if submission.problem:
            raise Refusal(f"{name.name[:LONGEST_NAME]} was not taken: {submission.problem}")
        stem = name.stem[:LONGEST_NAME] or "entry"
        path = submission.path.replace(file.name, stem + name.suffix[:8], 1)
        return dataclasses.replace(submission, name=stem, path=path, folder="")
