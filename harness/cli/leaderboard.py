"""`kernelrank leaderboard`"""

from argparse import Namespace
from collections.abc import Callable

from harness.cli.workspace import Workspace
from harness.ranking.board import Board, Row
from harness.store.history import last_entry
from harness.views.export import row_json
from harness.views.table import TOP, render_boards


def execute(workspace: Workspace, arguments: Namespace) -> int:
    is_whole = arguments.all or workspace.json
    top = None if is_whole else (arguments.top or TOP)
    boards = workspace.boards(arguments.task, top if arguments.author is None else None)
    if workspace.json:
        for board in boards:
            for row in board.rows:
                workspace.emit(row_json(board, row))
    elif boards:
        is_own = _own_rows(workspace, arguments.author)
        workspace.console.print(render_boards(boards, workspace.console.width, is_own, top))
    return 0


def _own_rows(workspace: Workspace, author: str | None) -> Callable[[Board, Row], bool]:
    """A test for which rows to highlight: the author's, one's own, or that of the entry judged last."""
    if author is None and workspace.remote:
        author = workspace.remote.author
    if author is None:
        last = last_entry(workspace.store.index)
        return lambda board, row: (board.task, row.author, row.submission) == last
    return lambda board, row: row.author == author
