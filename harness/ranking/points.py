"""Points on a board, and the standings over all tasks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.ranking.board import Board, Row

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


def points_beside(board: Board, others: Sequence[Row]) -> dict[str, float]:
    """The points that each of these rows would get, if it alone joined the board."""
    points = points_on(board)
    best_us = {row.is_narrow: row.score_us for row in reversed(board.rows)}
    right = [points[row.author] for row in board.rows if not row.is_narrow]
    most = {False: 100.0, True: min(right) * NARROW_SHARE if right else 100.0}
    return {
        row.author: most[row.is_narrow] * min(1, best_us.get(row.is_narrow, math.inf) / row.score_us)
        for row in others
    }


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
