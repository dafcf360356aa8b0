"""`kernelrank leaderboard`"""

from argparse import Namespace
from collections.abc import Sequence

from harness.cli.workspace import Workspace
from harness.errors import UsageError
from harness.ranking.board import Board
from harness.store.run import Run
from harness.views.export import row_json
from harness.views.table import show_board


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    if not workspace.store.folder.is_dir():
        raise UsageError(f"--out {workspace.store.folder}: there is no such folder")
    boards = workspace.publish()
    if arguments.task is not None:
        boards = [board for board in boards if board.task == arguments.task]
        if not boards:
            workspace.competition.task(arguments.task)  # a misspelt name is an error, not an empty board
    if not boards:
        workspace.note("No entry is ranked yet. Judge one with `make eval` or `kernelrank run FILE`.")
    if workspace.json:
        for board in boards:
            for row in board.rows:
                workspace.emit(row_json(board, row))
    else:
        show_boards(workspace, boards)
    return 0


def show_boards(workspace: Workspace, boards: Sequence[Board], highlight: Run | None = None) -> None:
    for number, board in enumerate(boards):
        if number:
            workspace.console.print()
        show_board(workspace.console, board, board.row_of(highlight) if highlight else None)
