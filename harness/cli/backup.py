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
        said = f"Backed up to {arguments.folder}. To go on from there, give it to --out."
        workspace.console.print(plain(said), soft_wrap=True)
    return 0
