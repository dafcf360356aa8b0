"""A board: the standings of one task on one model of device."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness import clock
from harness.model.run import Run
from harness.model.task import Shape
from harness.model.terms import Terms
from harness.ranking.counting import is_current
from harness.ranking.speed import Speed
from harness.store.summary import version_number


@dataclass(frozen=True)
class Row:
    """The latest passing version of one author's entry, pooled over that version's runs."""

    author: str
    submission: str
    sha256: str
    submitted_at: str  # of the version's first run that counts
    run_id: str  # of its latest
    score_us: float
    low_us: float
    high_us: float
    times_us: tuple[float, ...]
    speed: Speed | None  # the pooled times, against the floors of the latest run
    full_range: bool | None
    emulated: tuple[str, ...]
    host_counted: bool
    judge_clock: bool  # at some shape, the judge's time stands in place of the worker's
    runs: Sequence[Run]  # each is read from the disk when it is asked for
    rank: int = 0
    tied: bool = False
    speedup: float | None = None

    @functools.cached_property
    def latest(self) -> Run:
        return self.runs[-1]


@dataclass(frozen=True)
class Milestone:
    """A version that beat every one submitted before it."""

    submitted_at: str
    score_us: float
    author: str
    submission: str


@dataclass(frozen=True)
class Board:
    task: str
    device: str
    device_kind: str
    rows: tuple[Row, ...]
    milestones: tuple[Milestone, ...]
    ranking_by: str
    terms: Terms
    stale_runs: int
    late_runs: int
    disturbed: Mapping[str, str]  # by id, the runs that would count; with why, unless the record says
    faulty: frozenset[int]  # by `version_number`
    withdrawn: frozenset[int]

    @property
    def shapes(self) -> list[Shape]:
        return [benchmark.shape for benchmark in self.rows[0].latest.benchmarks] if self.rows else []

    def row_of(self, run: Run) -> Row | None:
        """The row under this run's author and entry name, whichever version it shows."""
        name = (run.author, run.submission)
        return next((row for row in self.rows if (row.author, row.submission) == name), None)

    def why_not(self, run: Run) -> str:
        """What keeps a rankable run from counting in its row, or nothing."""
        row, version = self.row_of(run), version_number(run.version)
        if self.terms.deadline and self.terms.is_late(run.submitted_at):
            return f"it is late; the deadline was {clock.label(self.terms.deadline)}"
        if why := run.disturbed or self.disturbed.get(run.id):
            return f"the run was disturbed: {why}"
        if version in self.withdrawn:
            return "this version is withdrawn, until `withdraw --undo`"
        if version in self.faulty:
            return "another run of this version was wrong or unfair"
        if not (row and is_current(run, {self.task: self.terms})):
            return "the task or the method has changed since"
        return "" if row.sha256 == run.sha256 else "the board shows a later version"


def board_of(boards: Sequence[Board], run: Run) -> Board | None:
    return next((board for board in boards if (board.task, board.device) == (run.task, run.device)), None)
