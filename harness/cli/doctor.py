"""`kernelrank doctor`"""

import dataclasses
from argparse import Namespace

from harness.cli.workspace import Workspace
from harness.service.tools import doctor
from harness.views.checks import show_checks


def execute(workspace: Workspace, arguments: Namespace) -> int:
    competition = workspace.competition
    tasks = list(competition.tasks.values()) if arguments.task is None else [competition.task(arguments.task)]
    checks = doctor(workspace.service, tasks)
    if workspace.json:
        for check in checks:
            workspace.emit(dataclasses.asdict(check))
    else:
        show_checks(workspace.console, checks)
    return int(any(check.status == "fail" for check in checks))
