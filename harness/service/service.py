"""Submitting, judging, recording and publishing."""

import dataclasses
import functools
import time
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.common import clock
from harness.common.errors import MachineError, UsageError
from harness.common.text import plural
from harness.formats.competition import choose
from harness.model.competition import Competition
from harness.model.events import Listener
from harness.model.job import Devices, Job, Options
from harness.model.run import Attachments, Run
from harness.model.sandbox_layers import gaps
from harness.model.submission import Submission
from harness.model.task_version import without_deadlines
from harness.ranking.board import Board, Placing
from harness.ranking.boards import Boards
from harness.ranking.counting import Rules
from harness.ranking.pending import on_time_versions, settled
from harness.store import sharing
from harness.store.store import Store
from harness.store.withdrawal import in_force
from harness.views.export import boards_csv

if TYPE_CHECKING:
    from harness.executors.executor import Executor

# In a batch, leaderboard.csv is written this often. It is always written at the end.
_PUBLISH_EVERY_S = 10
_MOST_PROBLEMS = 5


@dataclass(frozen=True)
class Recorded:
    """A finished run, and where it stands. `placing` is None if the run could not be recorded."""

    run: Run
    attachments: Attachments
    placing: Placing | None


class Service:
    """Has entries judged and recorded. Judges start when they are first needed, and end with `close`."""

    def __init__(self, competition: Competition, store: Store, devices: Devices, listener: Listener) -> None:
        self.competition, self.store, self.listener = competition, store, listener
        self.hidden = [store.folder, store.results]  # from entries, besides what every launcher hides
        self.keeps_csv = True  # no one would read that of a temporary store
        self._devices = devices
        self._ignore_deadline = False
        self._cleanup = ExitStack()

    @classmethod
    def open(
        cls,
        home: Path,
        out: Path,
        task: str | None,
        problems: Path | None,
        devices: Devices,
        listener: Listener,
        ignore_deadline: bool = False,
    ) -> tuple["Service", str | None]:
        """The service for `--out`, `--task` and `--competition` in `home`, and that task's name."""
        _share(store := Store(out), listener)
        competition, name = choose(home, task, problems, store.known_task_versions())
        service = cls(
            competition.without_deadlines() if ignore_deadline else competition, store, devices, listener
        )
        service._ignore_deadline = ignore_deadline
        service.hidden += [home, home / "submissions"]
        return service, name

    def close(self) -> None:
        """End the judges. A later use of `executor` starts new ones."""
        vars(self).pop("executor", None)
        self._cleanup.close()

    @functools.cached_property
    def executor(self) -> "Executor":
        from harness.executors.devices import open_executor  # slow to import, and a board needs none of it

        hidden = [path.absolute() for path in self.hidden]
        return self._cleanup.enter_context(
            open_executor(self.competition, self._devices, hidden, self.listener)
        )

    @property
    def boards(self) -> Boards:
        terms = self.store.known_task_versions() | dict(self.competition.task_versions)
        return Boards(self.store, without_deadlines(terms) if self._ignore_deadline else terms)

    def rules(self, task: str) -> Rules:
        """Those of the task's board for the device that is judged on."""
        return self.boards.rules((task, self.executor.model, self.executor.kind))

    def submit(self, submission: Submission, options: Options) -> Job:
        """Store a submission's source, and make it a job.

        After the deadline, a version that was submitted before it and could be its entry's row keeps that
        time. So one whose run was disturbed, or has become stale, can be judged again.
        """
        options.shapes(submission.task, self.executor.kind)  # refuses a wrong --shape
        if options.min_own_share and self.executor.kind == "cpu":
            raise UsageError("--min-own-share is a share of GPU time, and the device is a CPU")
        if (terms := self.competition.task_versions[submission.task.name]).is_late(submission.submitted_at):
            rules = Rules(terms, self.executor.kind, None, in_force(self.store.withdrawals()))
            for run in on_time_versions(self.store.index.summaries(submission.row), rules):
                if run.sha256 == submission.sha256:
                    submission = dataclasses.replace(submission, submitted_at=clock.from_us(run.submitted_us))
        self.store.keep_source(submission.sha256, submission.source)
        return Job.of(submission, options)

    def judge(
        self, submissions: Sequence[Submission], options: Options, in_order: bool = True
    ) -> Generator[Recorded, None, None]:
        """Judge and record each: `in_order`, or as they are built.

        leaderboard.csv is current when this ends, even by an error.
        """
        self.store.create()
        jobs, published_at = (
            [self.submit(submission, options) for submission in submissions],
            time.monotonic(),
        )
        try:
            for run, attachments in self.executor.run(jobs, self._load, in_order):
                self.note_gaps(run.sandbox)
                placing = None
                try:
                    placing = self.record(run, attachments)
                finally:  # a result is worth seeing even if the disk would not take it
                    yield Recorded(run, attachments, placing)
                if self.keeps_csv and time.monotonic() - published_at > _PUBLISH_EVERY_S:
                    self.publish()
                    published_at = time.monotonic()
        finally:
            if self.keeps_csv:
                self.publish()

    def add(self, run: Run, attachments: Attachments) -> None:
        """Add a run to the store. Its row, and `results/shared/`, follow at the next `publish`."""
        if run.task in (external := self.competition.external_task_versions):
            self.store.remember({run.task: external[run.task]})
        self.store.add(run, attachments)

    def record(self, run: Run, attachments: Attachments) -> Placing:
        """Add a run to the store, and bring its entry's row up to date."""
        self.add(run, attachments)
        _share(self.store, self.listener)
        return self.boards.placing(run)

    def publish(self) -> list[Board]:
        """The boards as the records now stand. They are written to leaderboard.csv where that can be done."""
        _share(self.store, self.listener)
        with self.store.reading():
            self.note_problems()
            boards = self.boards.all()
            try:
                if self.store.writable:
                    # A deadline may have moved. A look at another folder of one name must change nothing.
                    ranked = {board.task for board in boards if board.rows or board.late_runs}
                    self.store.remember(
                        {n: t for n, t in self.competition.external_task_versions.items() if n in ranked}
                    )
                    if backup := self.store.write_csv(boards_csv(boards)):
                        kept = backup.relative_to(self.store.folder)
                        self.listener(
                            f"leaderboard.csv was edited, or had rows with no record; it is kept as {kept}"
                        )
            except OSError as error:
                self.listener(f"leaderboard.csv could not be written, and stays as it was: {error}")
        return boards

    def pending(self, submissions: Sequence[Submission], options: Options) -> list[Submission]:
        """Those that are new or changed for this device."""
        model, rules, new = self.executor.model, functools.cache(self.rules), []
        if self.executor.kind == "cpu" and (for_gpu := [s.name for s in submissions if s.wants_gpu]):
            self.listener(f"Left out, since they ask for a GPU: {', '.join(for_gpu)}")
            submissions = [submission for submission in submissions if not submission.wants_gpu]
        files = Counter(submission.row for submission in submissions)
        for submission in submissions:
            runs = [run for run in self.store.index.summaries(submission.row) if run.device == model]
            hashes = [run.sha256 for run in settled(runs, rules(submission.task.name), options)]
            # Going back to an older version is a change too, unless several files take turns at one row.
            if submission.sha256 not in hashes[-files[submission.row] :]:
                new.append(submission)
        if not new:
            self.listener(f"Nothing is new or changed for {model}. Name an entry to judge it again.")
        return new

    def stored(self, run: Run) -> Submission | None:
        """The version that a run judged; None if its source is lost. It keeps its time of submission."""
        source, task = self.store.source(run.sha256), self.competition.task(run.task)
        if source is None:
            return None
        return Submission(
            run.submission, run.author, run.path, task, "its record", source, "", run.submitted_at
        )

    def note_gaps(self, sandbox: Sequence[str] | None) -> None:
        for gap in gaps(sandbox):
            self.listener(f"Sandbox: {gap}.")

    def note_problems(self) -> None:
        """Tell of the lines in the store that had to be skipped."""
        problems = self.store.problems()
        for problem in problems[:_MOST_PROBLEMS]:
            self.listener(problem)
        if len(problems) > _MOST_PROBLEMS:
            self.listener(f"skipped {plural(len(problems) - _MOST_PROBLEMS, 'more line')}")

    def _load(self, job: Job) -> Submission:
        if (source := self.store.source(job.sha256)) is None:
            raise MachineError(f"the source of {job.details['path']} is gone from {self.store.results}")
        return job.submission(self.competition.tasks[job.task], source)


def _share(store: Store, listener: Listener) -> None:
    """Bring the records and `results/shared/` into step. What fails is tried again by the next command."""
    try:
        for problem in sharing.take_in(store)[:_MOST_PROBLEMS]:
            listener(problem)
        sharing.give_out(store)
    except (OSError, UsageError) as error:
        listener(f"results/shared is not in step with the records: {error}")
