"""A competition that people submit to: all that the server's routes can do."""

import dataclasses
import math
import statistics
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from http import HTTPStatus
from pathlib import Path

from harness.common import clock
from harness.common.errors import UsageError
from harness.common.locks import Lock
from harness.common.text import printable
from harness.hosting.database import Database
from harness.hosting.people import LONGEST_NAME, People, Person
from harness.hosting.queue import Entry, Queue
from harness.hosting.refusal import Refusal
from harness.hosting.rules import Rules
from harness.model.job import Options
from harness.model.run import Run
from harness.model.submission import Submission
from harness.model.task import Task
from harness.model.verdict import Verdict
from harness.service.hosted.dispatcher import DEVICE_KIND, DEVICE_MODEL, PAUSED, Dispatcher
from harness.service.hosted.finals import Finals
from harness.service.hosted.publisher import Publisher, Standings
from harness.service.hosted.status import Status, standing, waiting_message
from harness.service.service import Service
from harness.store.records import parse_run
from harness.store.withdrawal import Withdrawal
from harness.submission.helpers import forget_files
from harness.submission.read import read_submission


def now() -> datetime:
    return clock.read(clock.now())


class Host:
    """Takes entries, and says how they stand. Its methods may be called from any thread."""

    def __init__(self, service: Service, options: Options) -> None:
        service.store.create()
        self.competition, self.store, self._service = service.competition, service.store, service
        self.note = service.listener
        self.database = Database(service.store.results)
        self.people, self.queue = People(self.database), Queue(self.database)
        self.dispatcher = Dispatcher(service, self.database, options)
        self.publisher = Publisher(service, self.database)
        self.finals = Finals(service, self.database, self.publisher)

    @contextmanager
    def open(self, on_recorded: Callable[[Run], None] = lambda run: None) -> Iterator[None]:
        """Keep the boards current for the block, which is to call `dispatcher.run`."""

        def recorded(run: Run) -> None:
            self.publisher.wake()
            on_recorded(run)

        lock = Lock(self.database.folder / "lock", "", lambda step: None)
        with ExitStack() as cleanup:
            cleanup.callback(self.database.close)
            if not lock.try_acquire():
                raise UsageError(f"another server is using {self.store.results}; stop it, or use --out DIR")
            cleanup.callback(lock.release)
            self.dispatcher.on_recorded = recorded
            publishing = threading.Thread(target=self.publisher.run, args=[self.finals.go_on], daemon=True)
            publishing.start()
            for ending in (self._service.publish, publishing.join, self.publisher.stop):  # last first
                cleanup.callback(ending)
            yield

    @property
    def rules(self) -> Rules:
        return Rules.read(self.database)

    @property
    def device(self) -> str:
        """The model that entries are judged on; empty until the first judge has started."""
        return self.database.setting(DEVICE_MODEL) or ""

    @property
    def device_kind(self) -> str:
        return self.database.setting(DEVICE_KIND) or "cuda"

    @property
    def is_paused(self) -> bool:
        return bool(self.database.setting(PAUSED))

    def pause(self, paused: bool) -> None:
        """Entries are still taken, and wait."""
        self.database.set(PAUSED, paused)
        self.dispatcher.wake()

    def tasks(self, viewer: Person | None) -> list[Task]:
        """The tasks, once the competition has opened."""
        return [*self.competition.tasks.values()] if self.rules.is_open_to(viewer, now()) else []

    def task(self, viewer: Person | None, name: str) -> Task:
        self.rules.require_open(viewer, now())
        names = {known.lower(): known for known in self.competition.names}  # popcorn-cli sends lower case
        with suppress(UsageError):
            return self.competition.task(name if name in self.competition.names else names.get(name, name))
        tasks = ", ".join(self.competition.tasks)
        raise Refusal(f"there is no task {name[:80]!r}; the tasks are {tasks}", HTTPStatus.NOT_FOUND)

    def standings(self, viewer: Person | None) -> Standings:
        """The standings that someone may see. Only an organiser sees past a freeze."""
        rules, public = self.rules, self.publisher.public
        if viewer and viewer.is_organiser:
            return self.publisher.live
        rules.require_open(viewer, now())
        if rules.is_frozen(now()) and public.frozen_at != rules.freeze:
            return Standings(frozen_at=rules.freeze)  # the frozen boards are still being worked out
        return public

    def submit(self, person: Person, file_name: str, content: bytes, task: str | None, mode: str) -> Entry:
        """Take an entry. It is on disk when this returns."""
        rules, submitted_at = self.rules, clock.now()
        rules.require_open(person, clock.read(submitted_at))
        submission = self._read(file_name, content, task and self.task(person, task).name)
        rules.require_may_submit(person, submission.task, clock.read(submitted_at))
        submission = dataclasses.replace(submission, author=person.author, submitted_at=submitted_at)
        entry = self.queue.add(submission, mode, person.name, rules)
        self.dispatcher.wake()
        return entry

    def entry(self, viewer: Person | None, id: int, to_change: bool = False) -> Entry:
        """An entry, for its team or an organiser; for anyone to read once sources are published."""
        rules = self.rules
        is_public = rules.sources_public and not to_change
        if not (viewer or is_public):
            raise Refusal("entries are private; sign in, or send your token", HTTPStatus.UNAUTHORIZED)
        entry = self.queue.get(id)
        if viewer and viewer.is_organiser:
            return entry
        # A further run is the organiser's. Its author sees one that took their version off the board.
        is_faulty = entry.verdict in (Verdict.WRONG, Verdict.UNFAIR)
        if viewer and viewer.author == entry.author and (entry.person or is_faulty):
            return entry
        is_after_freeze = rules.freeze and clock.read(entry.submitted_at) > rules.freeze
        if is_public and entry.person and entry.verdict and not is_after_freeze:
            return entry
        raise Refusal("that entry is someone else's", HTTPStatus.FORBIDDEN)

    def cancel(self, person: Person, id: int) -> None:
        self.queue.cancel(self.entry(person, id, to_change=True).id)

    def status(self, viewer: Person | None, entry: Entry) -> Status:
        if entry.state == "waiting":
            ahead, paused = self.queue.ahead(entry), self.is_paused or bool(self.dispatcher.problem)
            wait_s = None if paused else self._wait_s(ahead)
            return Status(entry, waiting_message(entry, ahead + 1, wait_s, paused), ahead + 1, wait_s)
        if entry.state == "running":
            return Status(entry, f"running: {self.dispatcher.steps.get(entry.id, 'starting')}")
        if entry.state == "failed":
            return Status(entry, f"not judged, through no fault of its own: {entry.error}")
        if not (run := self.run_of(entry)):
            return Status(entry, entry.state)
        said = None
        if not run.rankable or self.publisher.as_of > (entry.finished_at or ""):
            sender = self.people.named(entry.person) if entry.person else None
            said = standing(entry, run, sender, self.standings(viewer))
        # From the fingerprint, a task's hidden shapes could be found by trying them all.
        return Status(entry, run.verdict.value, run=dataclasses.replace(run, fingerprint=""), standing=said)

    def run_of(self, entry: Entry) -> Run | None:
        return parse_run(record) if (record := self.queue.record(entry)) else None

    def disqualify_entry(self, id: int, reason: str) -> None:
        """Take a version off every board, the local ones too. An empty reason puts it back."""
        self.queue.disqualify(entry := self.queue.get(id), reason)
        self.store.withdraw([Withdrawal(*entry.version, bool(reason), clock.now())])

    def extend(self, name: str, until: datetime) -> None:
        """Give a person or a team a later deadline."""
        deadlines = filter(None, map(self.rules.deadline_of, self.competition.tasks.values()))
        if not any(deadline < until for deadline in deadlines):
            raise Refusal("no task has a deadline before that time, so there is nothing to extend")
        self.people.extend(name, until)

    def try_again(self, id: int) -> None:
        """Put an entry that could not be judged back in the queue, with its time of submission."""
        if (entry := self.queue.get(id)).state != "failed":
            raise Refusal(f"only an entry that was given up can be tried again; this is {entry.state}")
        self.queue.put_back(entry, 0)

    def _wait_s(self, ahead: int) -> int | None:
        durations_s, devices = self.dispatcher.durations_s.copy(), self.dispatcher.devices
        if not (durations_s and devices):
            return None
        return math.ceil(
            statistics.fmean(durations_s) * (ahead + self.queue.count("running") / 2) / len(devices)
        )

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
