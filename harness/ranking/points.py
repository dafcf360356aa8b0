"""Points on a board, and the standings over all tasks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from harness.ranking.board import Board

NARROW_SHARE = 0.5


@dataclass(frozen=True)
class Overall:
    """An author's rank and points over all tasks."""

    rank: int
    author: str
    points: float
    by_task: Mapping[str, float]


def points_on(board: Board) -> dict[str, float]:
    """Each author's points: 100 for the best score, and 50 for twice that time. Rows that tie get the same.

    The best narrow row gets half of what the last row above it does, and the others follow from that.
    """
    points: dict[str, float] = {}
    most = 100.0
    for _, group in itertools.groupby(board.rows, key=lambda row: row.is_narrow):
        rows = [*group]
        by_rank: dict[int, float] = {}
        for row in rows:
            if row.rank not in by_rank:
                by_rank[row.rank] = most * rows[0].score_us / row.score_us
            points[row.author] = by_rank[row.rank]
        most = min(points.values()) * NARROW_SHARE
    return points


def shown_points(points: float) -> float:
    """Round points to one decimal, or to two digits if they are so few that it would hide their order."""
    return round(points, 1) if points >= 1 else float(f"{points:.2g}")


def overall(points_by_task: Mapping[str, Mapping[str, float]]) -> list[Overall]:
    """The standings by the sum of each author's points."""
    points = defaultdict[str, dict[str, float]](dict)
    for task, by_author in points_by_task.items():
        for author, earned in by_author.items():
            points[author][task] = earned
    totals = {author: math.fsum(own.values()) for author, own in points.items()}
    found: list[Overall] = []
    best_first = sorted(totals, key=lambda author: -totals[author])
    for position, author in enumerate(best_first, 1):
        is_tied = found and math.isclose(totals[found[-1].author], totals[author])
        rank = found[-1].rank if is_tied else position
        by_task = {task: shown_points(earned) for task, earned in points[author].items()}
        found.append(Overall(rank, author, shown_points(totals[author]), by_task))
    return found
