"""`kernelrank report`"""

from argparse import Namespace

from harness.cli.workspace import Workspace, short
from harness.common.text import plural
from harness.views.page.destination import write_page
from harness.views.page.render import render_page
from harness.views.terminal import plain


def execute(workspace: Workspace, arguments: Namespace) -> int:
    boards = workspace.boards(arguments.task)
    file = arguments.file or workspace.store.folder / "report.html"
    descriptions = {name: task.description for name, task in workspace.competition.tasks.items()}
    others = workspace.service.opened_boards() if arguments.task else []
    write_page(file, render_page(boards, arguments.title, descriptions, others))
    if workspace.json:
        workspace.emit({"file": str(file.absolute()), "boards": len(boards)})
    else:
        workspace.console.print(
            plain(f"Wrote {plural(len(boards), 'board')} to {short(file)}"), soft_wrap=True
        )
    return 0
