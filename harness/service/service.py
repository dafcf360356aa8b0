"""Submitting, judging, recording and publishing."""

import dataclasses
import functools
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common import clock
from harness.common.errors import GaveUp, JudgeLost, UsageError
from harness.common.text import some
from harness.formats.competition import choose, with_problems
from harness.model import retry
from harness.model.competition import Competition
from harness.model.device_kind import kind_named
from harness.model.events import Listener
from harness.model.job import Devices, Options
from harness.model.run import Attachments, Run
from harness.model.submission import EntryKey, Submission, VersionKey
from harness.model.task import Task
from harness.model.task_version import TaskVersions
from harness.model.tool_call import ToolCall
from harness.ranking.board import Board
from harness.ranking.boards import Boards
from harness.ranking.counting import Counting
from harness.ranking.pending import on_time_versions
from harness.ranking.placing import Placing
from harness.ranking.standing import Standing, standings
from harness.service import publishing
from harness.service.backend import STORED, Recorded, note_gaps
from harness.service.batches import Batch, open_batch, unjudged_times
from harness.store import history
from harness.store.queue import Job, Queue
from harness.store.recovery import require_records
from harness.store.store import Store
from harness.store.upgrade import upgrade

if TYPE_CHECKING:
    from harness.executors.executor import Executor

# In a batch, leaderboard.csv is written this often. It is always written at the end.
_PUBLISH_EVERY_S = 10


class Service:
    """The `Backend` that judges and records here. Judges start on first use, and end with `close`."""

    def __init__(self, competition: Competition, store: Store, devices: Devices, listener: Listener) -> None:
        self.competition = competition
        self.store = store
        self.devices = devices
        self.listener = listener
        self.hidden = [store.folder, store.results]  # from entries, besides what every launcher hides
        self.keeps_csv = True  # no one would read that of a temporary store
        self.ignores_deadline = False  # in what this command shows; leaderboard.csv keeps the rules
        self._judges = ExitStack()
        self._queue: Queue | None = None

    @classmethod
    def open(
        cls,
        home: Path,
        out: Path,
        task: str | None,
        problems: Path | None,
        devices: Devices,
        listener: Listener,
    ) -> tuple["Service", str | None]:
        """The service for `--out`, `--task` and `--competition` in `home`, and that task's name."""
        store = Store(out)
        upgrade(store)
        publishing.share(store, listener)
        restored = require_records(store)
        if restored:
            listener(restored)
        competition, name = choose(home, task, problems, store.known_task_versions())
        service = cls(competition, store, devices, listener)
        service.hidden += [home, home / "submissions"]
        return service, name

    def close(self) -> None:
        self.end_judges()
        if self._queue:
            self._queue.close()
        self._queue = None

    def end_judges(self) -> None:
        """End the judges. A later use of `executor` starts new ones."""
        vars(self).pop("executor", None)
        self._judges.close()

    @functools.cached_property
    def executor(self) -> "Executor":
        from harness.executors.devices import open_executor  # slow to import, and a board needs none of it

        hidden = [path.absolute() for path in self.hidden]
        return self._judges.enter_context(
            open_executor(self.competition, self.devices, hidden, self.listener)
        )

    @property
    def model(self) -> str:
        return self.executor.model

    @property
    def kind(self) -> str:
        return self.executor.kind

    @property
    def reports_folder(self) -> Path:
        return self.store.results / "profiles"

    @property
    def queue(self) -> Queue:
        return self._queue or self.open_queue()

    def open_queue(self) -> Queue:
        self.store.create()
        self._queue = self.store.open_queue()
        return self._queue

    @property
    def boards(self) -> Boards:
        """The boards as this command shows them. A freeze holds for them, as it does for the public."""
        return self._public_boards(self.ignores_deadline)

    @property
    def live_boards(self) -> Boards:
        """The boards as they really stand, which a freeze hides from all but organisers."""
        return Boards(self.store, self._task_versions)

    @contextmanager
    def with_tasks(self, tasks: Sequence[Task]) -> Iterator[None]:
        """For the block, add those of these tasks that the competition lacks. The store remembers them."""
        usual = self.competition
        new = {task.name: task for task in tasks if task.name not in usual.tasks}
        self.competition = with_problems(usual, [*new.values()])
        try:
            if new:
                self.store.remember({name: self.competition.task_versions[name] for name in new})
            yield
        finally:
            self.competition = usual

    def counting(self, task: str) -> Counting:
        """What decides whether a run counts on a task's board for the device that is judged on."""
        return self.live_boards.counting((task, self.executor.model, self.executor.kind))

    def is_late(self, entry: EntryKey, submitted_at: str) -> bool:
        task, author, _ = entry
        return self.store.rules.is_late(
            task, self.competition.task_versions[task].deadline, author, submitted_at
        )

    def judge(
        self,
        submissions: Sequence[Submission],
        options: Options,
        in_order: bool = True,
        command: object | None = None,
        is_wanted: Callable[[VersionKey], bool] = lambda version: True,
    ) -> Generator[Recorded, None, None]:
        """Add submissions to the queue, and judge and record each: `in_order`, or as they are built.

        If the same `command` was stopped before, the runs that it had made come first, and are not repeated.
        A version that `is_wanted` denies, now or later, gets no run.
        """
        self._require_fitting(submissions, options)
        with open_batch(self.queue, command and [command, self.executor.model]) as batch:
            submissions = [self._dated(batch.with_first_time(it)) for it in submissions]
            earlier = [self._run_of(it) if batch.was_stopped else None for it in submissions]
            waiting = [it for it, run in zip(submissions, earlier, strict=True) if run is None]
            done = [it for it, run in zip(submissions, earlier, strict=True) if run is not None]
            batch.fill(waiting, done, options.mode)
            if done:
                judged = f"{len(done):,} of {len(submissions):,} are judged already"
                self.listener(f"Going on with a batch that was stopped: {judged}.")
            for run in filter(None, earlier):
                yield Recorded(run, Attachments("", "", []), self.boards.placing(run))
            yield from self.drain(batch, waiting, options, in_order, is_wanted)

    def try_out(self, submissions: Sequence[Submission], options: Options) -> Iterator[Run]:
        self._require_fitting(submissions, options)
        with open_batch(self.queue, None) as batch:
            batch.fill(submissions, [], options.mode, method="judge")
            with closing(self.drain(batch, submissions, options, in_order=False)) as answers:
                for answer in answers:
                    yield answer.run

    def drain(
        self,
        batch: Batch,
        expected: Sequence[Submission],
        options: Options,
        in_order: bool = True,
        is_wanted: Callable[[VersionKey], bool] = lambda version: True,
    ) -> Generator[Recorded, None, None]:
        """Judge and record a batch's jobs. leaderboard.csv is current when this ends, even by an error."""
        from harness.service.dispatch import (  # as slow to import as the executor
            Answered,
            Dispatcher,
            GivenUp,
            Judged,
        )

        lost = []
        published_at = time.monotonic()
        with ExitStack() as cleanup:
            if self.keeps_csv:
                cleanup.callback(self.publish)
            cleanup.enter_context(self.executor.ending_what_runs())
            dispatcher = Dispatcher(
                self.competition,
                self.store.rules_file.read,
                self.queue,
                self.executor,
                self.listener,
                options,
                batch.take,
                expected,
                in_order,
                lambda job: is_wanted(job.version),
            )
            while expected and not dispatcher.is_done:
                ended = dispatcher.step()
                if isinstance(ended, GivenUp):
                    if not isinstance(ended.error, JudgeLost):
                        raise ended.error
                    self.listener(f"Lost {ended.subject} ({ended.error}); giving it up.")
                    lost.append(ended.subject)
                elif isinstance(ended, Answered):
                    if isinstance(ended.result, Exception):
                        raise ended.result
                    yield ended.result
                elif isinstance(ended, Judged):
                    yield from self._record(*ended)
                if self.keeps_csv and ended and time.monotonic() - published_at > _PUBLISH_EVERY_S:
                    self.publish()
                    published_at = time.monotonic()
        if lost:
            raise GaveUp(f"gave up {some(lost)}, after losing {retry.TRIES} judges to it")

    def complete(self, job: Job, run: Run, attachments: Attachments) -> Run:
        """Record a job's run, and only then end the job. Returns the run as it was recorded."""
        run = dataclasses.replace(run, late=self.is_late(run.row, run.submitted_at))
        self.add(run, attachments)
        self.end_job(job, run)
        return run

    def end_job(self, job: Job, run: Run) -> None:
        """End a job whose run is on record."""
        self.queue.finish(job, run, retry.misfortune(run) if retry.needs_another_run(run) else "")

    def add(self, run: Run, attachments: Attachments) -> None:
        """Add a run to the store. Its row, and `results/shared/`, follow at the next `publish`."""
        if self.competition.external and run.task in self.competition.tasks:
            self.store.remember({run.task: self.competition.task_versions[run.task]})
        self.store.add(run, attachments)

    def placing(self, run: Run) -> Placing:
        """Share a run that was just added, and bring its entry's row up to date."""
        publishing.share(self.store, self.listener)
        return self.boards.placing(run)

    def publish(self) -> list[Board]:
        """The boards to show, as the records now stand. leaderboard.csv is written where that can be done."""
        publishing.share(self.store, self.listener)
        with self.store.reading():
            self.note_problems()
            boards = publishing.opened(self.store, self._public_boards(ignores_deadline=False).all())
            external = self.competition.external_task_versions
            publishing.write_boards(self.store, boards, self._task_versions, external, self.listener)
            return self.opened_boards() if self.ignores_deadline else boards

    def opened_boards(self) -> list[Board]:
        """Those of `boards` that anyone may see, since their tasks have opened."""
        return publishing.opened(self.store, self.boards.all())

    def note_boards_left_out(self) -> None:
        publishing.note_boards_left_out(self.store, self._task_versions, self.listener)

    def use_tool(self, call: ToolCall, submission: Submission, options: Options) -> Any:
        from harness.executors.request import Request
        from harness.service.tool_requests import tool_arguments

        arguments = tool_arguments(call, submission, options, self.kind)
        request = Request(submission.name, call.tool, arguments, options.patience_s(submission.task))
        return self.executor.call(request)

    def entries(self) -> list[EntryKey]:
        return self.store.index.entries()

    def find(self, reference: str | None, task: str | None, author: str | None) -> history.EntryLookup:
        self.note_problems()
        if reference is None:
            reference = history.last_run_id(self.store.index, task, author)
        return history.find(self.store.index, reference, task, author)

    def recorded(self, run: Run) -> Recorded:
        return Recorded(run, self.store.attachments(run), self.boards.placing(run))

    def standings(self, found: history.EntryLookup) -> list[Standing]:
        return [*standings(found.versions, self.boards)]

    def shown_boards(self, top: int | None) -> list[Board]:
        self.note_boards_left_out()
        return self.publish()

    def stamp(self) -> object:
        return self.store.stamp()

    def stored(self, run: Run) -> Submission | None:
        """The version that a run judged; None if its source is lost. It keeps its time of submission."""
        source = self.store.source(run.sha256)
        task = self.competition.task(run.task)
        if source is None and self.store.is_served:
            source = self.queue.source(run.sha256)
        if source is None:
            return None
        return Submission(run.submission, run.author, run.path, task, STORED, source, "", run.submitted_at)

    def note_problems(self) -> None:
        publishing.note_problems(self.store, self.listener)

    @property
    def _task_versions(self) -> TaskVersions:
        return {**self.store.known_task_versions(), **self.competition.task_versions}

    def _public_boards(self, ignores_deadline: bool) -> Boards:
        freeze = self.store.rules.freeze_at(clock.read(clock.now()))
        return Boards(self.store, self._task_versions, freeze, ignores_deadline)

    def _require_fitting(self, submissions: Sequence[Submission], options: Options) -> None:
        """Refuse options that do not fit a task or the device, before anything is judged."""
        self.store.create()
        for submission in submissions:
            options.shapes(submission.task, self.executor.kind)
        if submissions and options.min_own_share and not kind_named(self.executor.kind).is_gpu:
            raise UsageError("--min-own-share is a share of GPU time, and the device is a CPU")

    def _dated(self, submission: Submission) -> Submission:
        """After the deadline, a version that was submitted before it, and could still count, keeps that time.

        So one whose run was disturbed, has become stale, or was never made, can be judged again.
        """
        if not self.is_late(submission.row, submission.submitted_at):
            return submission
        runs = on_time_versions(
            self.store.index.summaries(submission.row), self.counting(submission.task.name)
        )
        times = [clock.from_us(run.submitted_us) for run in runs if run.sha256 == submission.sha256]
        times += [at for at in unjudged_times(self.queue, submission) if not self.is_late(submission.row, at)]
        return dataclasses.replace(submission, submitted_at=max(times, default=submission.submitted_at))

    def _run_of(self, submission: Submission) -> Run | None:
        """The run that gave this very submission a verdict of its own, if there is one."""
        wanted = submission.sha256, clock.to_us(clock.read(submission.submitted_at)), self.executor.model
        for run in reversed(self.store.index.summaries(submission.row)):
            if (run.sha256, run.submitted_us, run.device) == wanted and self.counting(run.task).is_settled(
                run
            ):
                return self.store.index.run_at(run.offset)
        return None

    def _record(self, job: Job, run: Run, attachments: Attachments) -> Generator[Recorded, None, None]:
        note_gaps(self.listener, run.sandbox)
        placing = None
        try:
            run = self.complete(job, run, attachments)
            placing = self.placing(run)
        finally:  # a result is worth seeing even if the disk would not take it
            yield Recorded(run, attachments, placing)
