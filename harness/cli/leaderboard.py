"""`kernelrank leaderboard`"""

from argparse import Namespace
from collections.abc import Sequence

from harness.cli.workspace import Workspace
from harness.ranking.board import Board
from harness.store.run import Run
from harness.views.export import row_json
from harness.views.table import render_boards


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    boards = workspace.boards(arguments.task)
    if workspace.json:
        for board in boards:
            for row in board.rows:
                workspace.emit(row_json(board, row))
    else:
        show_boards(workspace, boards)
    return 0


def show_boards(workspace: Workspace, boards: Sequence[Board], highlight: Run | None = None) -> None:
    if boards:
        workspace.console.print(render_boards(boards, highlight, workspace.console.width))
