"""`kernelrank leaderboard`"""

from argparse import Namespace
from collections.abc import Callable, Sequence

from harness.cli.workspace import Workspace
from harness.ranking.board import Board, Row
from harness.views.export import row_json
from harness.views.table import TOP, render_boards, rows_of


def execute(arguments: Namespace) -> int:
    workspace = Workspace(arguments)
    boards = workspace.boards(arguments.task)
    if workspace.json:
        for board in boards:
            for row in board.rows:
                workspace.emit(row_json(board, row))
    else:
        top = None if arguments.all else arguments.top or TOP
        show_boards(workspace, boards, _own_rows(workspace, arguments.author), top)
    return 0


def _own_rows(workspace: Workspace, author: str | None) -> Callable[[Board, Row], bool]:
    """With no author named, the entry that was judged last is likely to be one's own."""
    if author is None:
        return rows_of(workspace.records().index.runs()[-1:])
    return lambda board, row: row.author == author


def show_boards(
    workspace: Workspace, boards: Sequence[Board], is_own: Callable[[Board, Row], bool], top: int | None = TOP
) -> None:
    if boards:
        workspace.console.print(render_boards(boards, workspace.console.width, is_own, top))
