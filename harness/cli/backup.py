"""`kernelrank backup`"""

from argparse import Namespace

from harness.cli.workspace import Workspace
from harness.store.backup import back_up
from harness.views.terminal import plain


def execute(workspace: Workspace, arguments: Namespace) -> int:
    back_up(workspace.store, arguments.folder)
    if workspace.json:
        workspace.emit({"folder": str(arguments.folder)})
    else:
        next_step = "To go on from there, stay in the competition's folder and give it to --out."
        workspace.console.print(plain(f"Backed up to {arguments.folder}. {next_step}"), soft_wrap=True)
    return 0
