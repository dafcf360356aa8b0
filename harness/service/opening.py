"""Keeping a task's code from competitors until the task opens."""

from harness.common import clock
from harness.formats.native.format import NativeFormat
from harness.formats.native.hiding import without_code_of
from harness.model.competition import Competition
from harness.model.rules import Rules
from harness.model.task import Task


def as_shown_now(task: Task, competition: Competition, rules: Rules) -> Task:
    """The task as its page and its entries get it. Only a competition's own tasks share their files."""
    if not isinstance(task.format, NativeFormat):
        return task
    now = clock.read(clock.now())
    others = [other for other in competition.tasks.values() if other.name != task.name]
    opened = [other for other in others if rules.is_open(now, other.name)]
    upcoming = [other for other in others if not rules.is_open(now, other.name)]
    return without_code_of(upcoming, task, opened)
