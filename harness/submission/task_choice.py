"""Choosing the task that a submission is judged on."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from harness.common.text import printable, some
from harness.formats.gpumode import GpuModeFormat
from harness.model.competition import Competition, Refused
from harness.model.submission import BY_DEFAULT
from harness.model.task import Task

_LEADERBOARD_LINE = re.compile(r"^(?:#|//)!POPCORN[ \t]+leaderboard[ \t]+(\S+)", re.MULTILINE | re.IGNORECASE)
_LONGEST_NAME_SHOWN = 80


class TaskChoice(NamedTuple):
    """A submission's task, and the rule that chose it, in words for the user."""

    task: Task
    rule: str


class UnknownLeaderboard(Refused):
    """A `#!POPCORN leaderboard` line names no task of the competition."""

    def __init__(self, message: str, is_for_other_task: bool = False) -> None:
        super().__init__(message)
        # Whether it names a task that is known, but that this command was not given.
        self.is_for_other_task = is_for_other_task


def choose_task(
    competition: Competition,
    source: str,
    named: str | None,
    by_folder: str | None = None,
    folder: Path | None = None,
) -> TaskChoice:
    """Take the task that the caller named, or else that of the folder, of the source's line, or the default.

    `folder` is where the source's file lies. Raises Refused.
    """
    if named is not None:
        return TaskChoice(competition.task(named), "--task")
    if by_folder is not None:
        return TaskChoice(competition.task(by_folder), "the folder's name")
    line = _LEADERBOARD_LINE.search(source)
    if line is None:
        return default_choice(competition)
    leaderboard = line[1]
    name = _task_of_leaderboard(leaderboard, competition.names)
    if name is not None:
        return TaskChoice(competition.task(name), "the #!POPCORN line")
    # GPU MODE's runner lays an entry in the problem's folder, and does not say what its board is called.
    for task in competition.tasks.values():
        if isinstance(task.format, GpuModeFormat) and task.root == folder:
            return TaskChoice(task, "the problem's folder")
    raise _unknown_leaderboard(leaderboard, competition)


def default_choice(competition: Competition) -> TaskChoice:
    return TaskChoice(competition.default_task, BY_DEFAULT)


def with_task_line(source: str, task: Task) -> str:
    """The source with a `#!POPCORN leaderboard` line that names this task, if it has none yet."""
    line = _LEADERBOARD_LINE.search(source)
    if line and _task_of_leaderboard(line[1], [task.name]):
        return source
    return f"#!POPCORN leaderboard {task.name}\n{source}"


def _task_of_leaderboard(leaderboard: str, tasks: Iterable[str]) -> str | None:
    # GPU MODE's site had boards such as modal_nvfp4_gemv and final_nvfp4_gemm for the same tasks.
    matches = [name for name in tasks if leaderboard == name or leaderboard.endswith(f"_{name}")]
    return max(matches, key=len, default=None)


def _unknown_leaderboard(leaderboard: str, competition: Competition) -> UnknownLeaderboard:
    typed = leaderboard[:_LONGEST_NAME_SHOWN]
    names = {name.lower(): name for name in competition.names}
    nearest = difflib.get_close_matches(typed.lower(), names, 1)
    if nearest:
        hint = f"did you mean {names[nearest[0]]}?"
    else:
        hint = f"the tasks are {some([*competition.tasks], 12)}."
    return UnknownLeaderboard(
        f"the line `#!POPCORN leaderboard {printable(typed)}` names no task; {hint} "
        "Correct the line, or name the task with --task",
        is_for_other_task=_task_of_leaderboard(leaderboard, competition.task_versions) is not None,
    )
