"""`kernelrank leaderboard`"""

from argparse import Namespace
from collections.abc import Callable

from harness.cli.workspace import Workspace
from harness.ranking.board import Board, Row
from harness.store.history import last_entry
from harness.views.export import row_json
from harness.views.table import TOP, render_boards


def execute(workspace: Workspace, arguments: Namespace) -> int:
    boards = workspace.boards(arguments.task)
    if workspace.json:
        for board in boards:
            for row in board.rows:
                workspace.emit(row_json(board, row))
    elif boards:
        top = None if arguments.all else (arguments.top or TOP)
        is_own = _own_rows(workspace, arguments.author)
        workspace.console.print(render_boards(boards, workspace.console.width, is_own, top))
    return 0


def _own_rows(workspace: Workspace, author: str | None) -> Callable[[Board, Row], bool]:
    """A test for which rows to highlight: the author's, or else that of the entry judged last."""
    if author is None:
        last = last_entry(workspace.store.index)
        return lambda board, row: (board.task, row.author, row.submission) == last
    return lambda board, row: row.author == author
