"""Where a task stands in its schedule, for one author."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from harness.model.rules import Rules
from harness.model.task import Task


@dataclass(frozen=True)
class Schedule:
    """A task's times for one author, and which of them have passed."""

    stage: Literal["upcoming", "open", "late", "closed"]
    opens: datetime | None
    deadline: datetime | None
    closes: datetime | None  # the end of the late period, if there is one
    late_percent: float
    is_extended: bool


def schedule_of(task: Task, rules: Rules, author: str, at: datetime) -> Schedule:
    deadline = rules.deadline_of(task.name, task.deadline, author)
    closes = rules.closing_of(task.name, task.deadline, author)
    stage: Literal["upcoming", "open", "late", "closed"]
    if not rules.is_open(at, task.name):
        stage = "upcoming"
    elif deadline is None or at <= deadline:
        stage = "open"
    elif closes and at <= closes:
        stage = "late"
    else:
        stage = "closed"
    return Schedule(
        stage,
        rules.opening_of(task.name),
        deadline,
        closes if closes != deadline else None,
        rules.of_task(task.name).late_percent,
        is_extended=deadline != rules.deadline_of(task.name, task.deadline),
    )
