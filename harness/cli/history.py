"""`kernelrank history`"""

import dataclasses
from argparse import Namespace

from harness.cli.lookup import recorded
from harness.cli.workspace import Workspace
from harness.ranking.standing import standings
from harness.views.history import show_history


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    found = recorded(workspace, arguments.entry, arguments)
    boards, withdrawn = workspace.publish(), workspace.records().withdrawn
    history = standings(
        found.versions, boards, withdrawn, workspace.store.known_terms() | dict(workspace.competition.terms)
    )
    if workspace.json:
        for standing in history:
            workspace.emit(dataclasses.asdict(standing))
    else:
        show_history(workspace.console, found.run, history)
    return 0
