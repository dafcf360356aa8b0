"""Each author's points on one task, by its rules: against the best or by thresholds, and less if late."""

from dataclasses import dataclass

from harness.model.task_rules import TaskRules, Threshold
from harness.ranking.board import Board, Row
from harness.ranking.points import NARROW_SHARE, points_beside, points_on


@dataclass(frozen=True)
class Mark:
    """An author's points on a task, and the version that earned them."""

    points: float
    row: Row
    is_late: bool = False


def marks_on(board: Board, with_late: Board | None, rules: TaskRules) -> dict[str, Mark]:
    """The better of each author's on-time and late marks. `with_late` counts the late period as on time.

    A late entry is measured against those that were on time, so it changes nobody else's points.
    """
    marks = {
        author: Mark(points, board.by_author[author]) for author, points in _points(board, rules).items()
    }
    if with_late is None:
        return marks
    earned = _points(with_late, rules) if rules.thresholds else points_beside(board, with_late.rows)
    for author, points in earned.items():
        late = Mark(points * (1 - rules.late_percent / 100), with_late.by_author[author], is_late=True)
        on_time = marks.get(author)
        if on_time is None or (late.row.sha256 != on_time.row.sha256 and late.points > on_time.points):
            marks[author] = late
    return marks


def lacks_baseline(board: Board, rules: TaskRules) -> bool:
    """Whether a threshold asks for a speed-up, and there is nothing to measure one against."""
    asks = any(threshold.speedup for threshold in rules.thresholds)
    return asks and any(_speedup(row) is None for row in board.rows[:1])


def _points(board: Board, rules: TaskRules) -> dict[str, float]:
    if not rules.thresholds:
        return points_on(board)
    points = {}
    for row in board.rows:
        most = max((it.points for it in rules.thresholds if _meets(row, it)), default=0.0)
        points[row.author] = most * NARROW_SHARE if row.is_narrow else most
    return points


def _meets(row: Row, threshold: Threshold) -> bool:
    """The speed of an entry that is wrong on the full range earns nothing."""
    if threshold.time_us is not None:
        return not row.is_narrow and row.score_us <= threshold.time_us
    if threshold.speedup is not None:
        return not row.is_narrow and (_speedup(row) or 0) >= threshold.speedup
    return True


def _speedup(row: Row) -> float | None:
    """Over the entry `baseline`, or else over the task's reference."""
    if row.speedup:
        return row.speedup
    reference_us = row.latest.reference_us
    return reference_us and reference_us / row.score_us
