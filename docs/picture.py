"""Draws the default task's board, as the terminal shows it, into board.svg for the README."""

import io
import re
from pathlib import Path

from rich.console import Console

from harness.formats.competition import read_competition
from harness.ranking.boards import Boards
from harness.store.shared_runs import import_runs
from harness.store.store import Store
from harness.views.table import render_boards

ROOT = Path(__file__).resolve().parent.parent
COLUMNS = 110


def picture(root: Path) -> str:
    competition = read_competition(ROOT)
    import_runs(store := Store(root))
    boards = Boards(store, competition.task_versions).all()
    board = next(board for board in boards if board.task == competition.default_task.name)
    console = Console(record=True, file=io.StringIO(), width=100, force_terminal=True)
    console.print(render_boards([board], COLUMNS))
    svg = console.export_svg(title="make leaderboard", unique_id="board")
    # The reader's own font will do, so that the picture fetches nothing.
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)


if __name__ == "__main__":
    (ROOT / "docs" / "board.svg").write_text(picture(ROOT), encoding="utf-8")
