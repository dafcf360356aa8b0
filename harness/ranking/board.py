"""A board: the standings of one task on one model of device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from harness.common import clock
from harness.model.device_kind import kind_named
from harness.model.run import Run
from harness.model.task import Shape
from harness.ranking.speed import Speed


@dataclass(frozen=True)
class Row:
    """The version of an entry that the rules choose, pooled over that version's runs."""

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
    disturbed: bool  # all of its runs were, on a device whose boards rank them even so
    # The time and score of each version that beat the entry's earlier ones.
    bests: Sequence[tuple[int, float]]
    read_latest: Callable[[], Run] = field(compare=False)
    rank: int  # 0 for a row that takes none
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
    rows: tuple[Row, ...]
    deadline: datetime | None = None
    frozen_at: datetime | None = None
    stale_runs: int = 0
    late_runs: int = 0
    disturbed_runs: int = 0
    withdrawn_versions: int = 0
    # The author and name of each entry whose latest passing version ran on emulated tensor cores.
    checked_only: tuple[tuple[str, str], ...] = ()
    outdone: tuple[Row, ...] = ()  # where each author counts once, their other entries
    house: tuple[Row, ...] = ()  # there too, the entries with no author, which are times to beat
    warnings: Sequence[str] = ()  # why the task cannot tell right from wrong, and so ranks nobody

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing to show or to remark on."""
        counts = self.stale_runs, self.late_runs, self.disturbed_runs, self.withdrawn_versions
        return not (self.rows or self.house or self.checked_only or self.warnings or any(counts))

    @cached_property
    def by_author(self) -> dict[str, Row]:
        """The best row of each author, by the author's name."""
        return {row.author: row for row in reversed(self.rows)}

    def of_author(self, author: str) -> "Board":
        """The board with nobody else on it."""
        rows = tuple(row for row in self.rows if row.author == author)
        outdone = tuple(row for row in self.outdone if row.author == author)
        return replace(self, rows=rows, outdone=outdone)

    @property
    def shapes(self) -> list[Shape]:
        return [benchmark.shape for benchmark in self.rows[0].latest.benchmarks] if self.rows else []

    @property
    def ranking_by(self) -> str:
        return self.rows[0].latest.ranking_by if self.rows else "geom"

    @property
    def row_count(self) -> int:
        return len(self.rows)

    @cached_property
    def milestones(self) -> list[Milestone]:
        """The versions that each set a new best score, in the order of submission."""
        found: list[Milestone] = []
        rows = [row for row in (*self.rows, *self.outdone) if row.is_narrow == self.rows[0].is_narrow]
        bests = sorted((*best, row.author, row.submission) for row in rows for best in row.bests)
        for at_us, score_us, author, submission in bests:
            if not found or score_us < found[-1].score_us:
                found.append(Milestone(clock.from_us(at_us), score_us, author, submission))
        return found


def ranks(scores: Sequence[Sequence[Any]], device_kind: str) -> list[int]:
    """The rank of each (score, low, high, is narrow), given them from the best down.

    A row shares the rank of its group's first row if their intervals overlap. Ties do not chain, and a narrow
    row ties only with another.
    """
    found = []
    rank = 1
    widest = 1 + kind_named(device_kind).widest_tie
    for position, (score_us, low_us, _, narrow, *_) in enumerate(scores, 1):
        first_us, _, first_high_us, first_narrow, *_ = scores[rank - 1]
        is_tied = narrow == first_narrow and score_us <= first_us * widest and low_us <= first_high_us
        if not is_tied:
            rank = position
        found.append(rank)
    return found
