"""A board: the standings of one task on one model of device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from harness.common import clock
from harness.model.device_kind import kind_named
from harness.model.run import Run
from harness.model.task import Shape
from harness.model.task_version import TaskVersion
from harness.ranking.speed import Speed


@dataclass(frozen=True)
class Row:
    """The latest passing version of one author's entry, pooled over that version's runs."""

    author: str
    submission: str
    sha256: str
    submitted_at: str  # of the version's first run that counts
    run_id: str  # of its latest
    runs: int
    score_us: float
    low_us: float
    high_us: float
    times_us: Sequence[float]
    speed: Speed | None  # the pooled times, against the floors of the latest run
    full_range: bool | None
    emulated: Sequence[str]
    host_counted: bool
    judge_clock: bool  # at some shape, the judge's time stands in place of the worker's
    wider_dtype: bool
    # The time and score of each version that beat the entry's earlier ones.
    bests: Sequence[tuple[int, float]]
    read_latest: Callable[[], Run] = field(compare=False)
    rank: int
    tied: bool
    speedup: float | None

    @property
    def is_narrow(self) -> bool:
        """Whether it is right only on the task's usual values, and so ranks below all that are not."""
        return self.full_range is False

    @cached_property
    def latest(self) -> Run:
        return self.read_latest()


class Milestone(NamedTuple):
    """A version that beat every one submitted before it."""

    submitted_at: str
    score_us: float
    author: str
    submission: str


@dataclass(frozen=True)
class Board:
    """The ranked rows, with counts of what is on record and not ranked."""

    task: str
    device: str
    device_kind: str
    task_version: TaskVersion
    rows: tuple[Row, ...]
    stale_runs: int
    late_runs: int
    disturbed_runs: int
    withdrawn_versions: int
    # The author and name of each entry whose latest passing version ran on emulated tensor cores.
    checked_only: tuple[tuple[str, str], ...] = ()
    outdone: tuple[Row, ...] = ()  # where each author counts once, their other entries
    warnings: Sequence[str] = ()  # why the task cannot tell right from wrong, and so ranks nobody

    @property
    def shapes(self) -> list[Shape]:
        return [benchmark.shape for benchmark in self.rows[0].latest.benchmarks] if self.rows else []

    @cached_property
    def milestones(self) -> list[Milestone]:
        found: list[Milestone] = []
        rows = [row for row in (*self.rows, *self.outdone) if row.is_narrow == self.rows[0].is_narrow]
        bests = sorted((*best, row.author, row.submission) for row in rows for best in row.bests)
        for at_us, score_us, *name in bests:
            if not found or score_us < found[-1].score_us:
                found.append(Milestone(clock.from_us(at_us), score_us, *name))
        return found


@dataclass(frozen=True)
class Placing:
    """Where one run stands on its board."""

    row: Row | None  # its entry's, whichever version that shows
    row_count: int
    why_not: str  # what keeps the run from counting in that row; empty if it counts
    disturbed: str
    late: bool


def ranks(scores: Sequence[Sequence[float]], device_kind: str) -> list[int]:
    """The rank of each (score, low, high, is narrow), given them from the best down.

    A row shares the rank of its group's first row if their intervals overlap. Ties do not chain, and a narrow
    row ties only with another.
    """
    found, rank, widest = [], 1, 1 + kind_named(device_kind).widest_tie
    for place, (score_us, low_us, _, narrow, *_) in enumerate(scores, 1):
        first_us, _, high_us, first_narrow, *_ = scores[rank - 1]
        if not (narrow == first_narrow and score_us <= first_us * widest and low_us <= high_us):
            rank = place
        found.append(rank)
    return found
