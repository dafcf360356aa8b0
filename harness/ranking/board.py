"""A board: the standings of one task on one model of device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.competition.task import Shape
from harness.ranking.speed import Speed, speed_of
from harness.store.run import Run, VersionKey


@dataclass(frozen=True)
class Row:
    """The latest passing version of one author's entry, pooled over that version's runs."""

    rank: int
    tied: bool
    score_us: float
    low_us: float
    high_us: float
    times_us: tuple[float, ...]
    speedup: float | None
    full_range: bool | None
    emulated: tuple[str, ...]
    host_counted: bool
    judge_clock: bool  # at some shape, the judge's time stands in place of the worker's
    runs: tuple[Run, ...]

    @property
    def latest(self) -> Run:
        return self.runs[-1]

    @property
    def speed(self) -> Speed | None:
        """The pooled times, against the floors of the latest run."""
        return speed_of(self.latest.benchmarks, self.times_us)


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
    stale_runs: int
    disturbed: Mapping[str, str]  # why each run that would count is set aside, by its id
    milestones: tuple[Milestone, ...]
    fingerprint: str | None
    faulty: frozenset[VersionKey]
    withdrawn: frozenset[VersionKey]

    @property
    def shapes(self) -> list[Shape]:
        return [benchmark.shape for benchmark in self.rows[0].latest.benchmarks] if self.rows else []

    def row_of(self, run: Run) -> Row | None:
        """The row under this run's author and entry name, whichever version it shows."""
        name = (run.author, run.submission)
        return next((row for row in self.rows if (row.latest.author, row.latest.submission) == name), None)

    def why_not(self, run: Run) -> str:
        """For a sound run whose version is not the one shown."""
        if run.version in self.withdrawn:
            return "this version is withdrawn, until `withdraw --undo`"
        if run.version in self.faulty:
            return "another run of this version was wrong or unfair"
        if run.fingerprint == self.fingerprint and self.row_of(run):
            return "the board shows a later version"
        return "the task or the method has changed since"


def board_of(boards: Sequence[Board], run: Run) -> Board | None:
    return next((board for board in boards if (board.task, board.device) == (run.task, run.device)), None)
