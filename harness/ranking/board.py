"""A board: the standings of one task on one model of device."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.competition.task import Shape
from harness.ranking.speed import Speed, speed_of
from harness.store.run import Run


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

    @property
    def shapes(self) -> list[Shape]:
        return [benchmark.shape for benchmark in self.rows[0].latest.benchmarks] if self.rows else []

    def row_of(self, run: Run) -> Row | None:
        """The row under this run's author and entry name, whichever version it shows."""
        name = (run.author, run.submission)
        return next((row for row in self.rows if (row.latest.author, row.latest.submission) == name), None)
