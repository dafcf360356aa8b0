"""`kernelrank history`"""

import dataclasses
from argparse import Namespace

from harness.cli.lookup import recorded
from harness.cli.workspace import Workspace
from harness.views.history import show_history


def execute(workspace: Workspace, arguments: Namespace) -> int:
    found = recorded(workspace, arguments.entry, arguments)
    history = workspace.backend.standings(found)
    if workspace.json:
        for standing in history:
            workspace.emit(dataclasses.asdict(standing))
    else:
        show_history(workspace.console, found.run, history)
    return 0
