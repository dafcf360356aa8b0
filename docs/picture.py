"""Draws the default task's board for the README: board.svg from the terminal, and site.png from the site."""

import dataclasses
import io
import re
import tempfile
import time
from pathlib import Path

from rich.console import Console

from benchmarks.served import Server
from harness.formats.competition import read_competition
from harness.ranking.boards import Boards
from harness.store.shared_runs import import_runs
from harness.store.store import Store
from harness.views.table import render_boards
from tests.browser import open_browser

ROOT = Path(__file__).resolve().parent.parent
COLUMNS = 110
TASK_PAGE = "/tasks/nvfp4_gemv"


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


def photograph_site(file: Path) -> None:
    """The shipped runs on a site. Each entry stands in for an author, since a site ranks authors."""
    import_runs(shipped := Store(ROOT))
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        store.create()
        for run in shipped.index.runs("device_kind = 'cuda'"):
            author = "" if run.submission == "baseline" else run.submission
            store.add(dataclasses.replace(run, author=author), shipped.attachments(run))
        server = Server("benchmarks.stand_in", store.folder)
        try:
            while b"Roofline" not in server.page(TASK_PAGE):
                time.sleep(0.2)
            with open_browser(store.folder) as browser:
                browser.resize(1200, height=4000)
                browser.driver.get(server.url + TASK_PAGE)
                browser.driver.find_element("id", "board").screenshot(str(file))
        finally:
            server.kill()


if __name__ == "__main__":
    (ROOT / "docs" / "board.svg").write_text(picture(ROOT), encoding="utf-8")
    photograph_site(ROOT / "docs" / "site.png")
