"""The best score over time, as a staircase."""

from dataclasses import dataclass
from datetime import timedelta

from harness.common import clock
from harness.ranking.board import Board, Milestone
from harness.views.page.axis import LogAxis, Point, Tick
from harness.views.terminal import figure

# Entries of one batch are read within milliseconds, and a time axis that short would mean nothing.
_SHORTEST_SPAN = timedelta(minutes=1)
# In percent of the width. The last step runs on from there to the edge, since that score still stands.
_FIRST = 4
_LAST = 84


@dataclass(frozen=True)
class Improvement:
    """One improvement of the best score, which is one step of the staircase."""

    when: str
    name: str
    score_us: float
    point: Point


@dataclass(frozen=True)
class History:
    """The plot of the best score over time."""

    x_ticks: list[Tick]
    y_ticks: list[Tick]
    steps: list[Improvement]
    to_scale: bool  # or else the steps are evenly spaced
    superseded: bool  # the best version has left the board for a slower one


def history_of(board: Board) -> History | None:
    milestones = board.milestones
    if not milestones:
        return None
    shares = _shares_of_span(milestones)
    last = len(milestones) - 1
    evenly = [index / last for index in range(last + 1)] if last else [0.0]
    y = LogAxis.around([milestone.score_us for milestone in milestones], upward=True)
    steps = [
        _step(milestone, round(_FIRST + share * (_LAST - _FIRST), 2), y)
        for milestone, share in zip(milestones, shares or evenly, strict=True)
    ]
    ends = [steps[0], steps[-1]] if steps[0].when != steps[-1].when else steps[:1]
    return History(
        x_ticks=[Tick(step.point.x, step.when) for step in ends],
        y_ticks=y.ticks,
        steps=steps,
        to_scale=bool(shares),
        superseded=all(row.score_us > steps[-1].score_us for row in board.rows),
    )


def _step(milestone: Milestone, x: float, y: LogAxis) -> Improvement:
    when = f"{clock.read(milestone.submitted_at):%Y-%m-%d %H:%M}"
    name = "/".join(filter(None, (milestone.author, milestone.submission)))
    label = f"{name}: {figure(milestone.score_us)} µs"
    return Improvement(when, name, milestone.score_us, Point(x, y.place(milestone.score_us), label))


def _shares_of_span(milestones: list[Milestone]) -> list[float] | None:
    moments = [clock.read(milestone.submitted_at) for milestone in milestones]
    start = min(moments)
    span = max(moments) - start
    if span < _SHORTEST_SPAN:
        return None
    return [(moment - start) / span for moment in moments]
