"""`kernelrank tasks`"""

import dataclasses
from argparse import Namespace
from typing import Any

from harness.cli.workspace import Workspace
from harness.common.errors import UsageError
from harness.formats.starters import starters
from harness.model.task import Task
from harness.service.tool_requests import described_shape
from harness.service.tools import describe
from harness.views.tasks import show_task, show_tasks


def execute(workspace: Workspace, arguments: Namespace) -> int:
    competition = workspace.competition
    if arguments.task is None:
        for why in competition.refused.values():
            workspace.note(f"Not here: {why}")
    if arguments.task is not None:
        _show_one(workspace, competition.task(arguments.task), arguments)
    elif arguments.shape is not None:
        raise UsageError("--shape needs a task, as in `kernelrank tasks TASK --shape m=256`")
    elif workspace.json:
        for task in competition.tasks.values():
            workspace.emit(_summary(workspace, task))
    else:
        show_tasks(workspace.console, list(competition.tasks.values()), competition.default_task)
    return 0


def _show_one(workspace: Workspace, task: Task, arguments: Namespace) -> None:
    kind = workspace.backend.kind
    shape = described_shape(task, arguments.shape, kind)
    try:
        tensors = describe(workspace.backend, task, arguments.shape)
    except UsageError as error:
        if arguments.shape is not None:
            raise
        workspace.note(f"Its tensors cannot be shown: {error}")
        tensors = []
    if workspace.json:
        workspace.emit(_summary(workspace, task) | {"shape": shape, "tensors": tensors})
    else:
        show_task(workspace.console, task, shape, tensors, kind)


def _summary(workspace: Workspace, task: Task) -> dict[str, Any]:
    return {
        "task": task.name,
        "description": task.description,
        "default": task is workspace.competition.default_task,
        "tolerance": dataclasses.asdict(task.tolerance),
        "ranking_by": task.ranking_by,
        "deadline": task.deadline and task.deadline.isoformat(),
        "starters": list(starters(task)),
        **dataclasses.asdict(task.shapes["cuda"]),
        "cpu": dataclasses.asdict(task.shapes["cpu"]),
    }
