"""The board that is committed with the project."""

from harness.ranking.boards import Boards
from harness.views.export import boards_csv
from tests.support import ROOT, TASKS, shipped_store


def test_it_is_whole_and_current_and_has_a_gpu_board_for_every_task(competition, tmp_path):
    store = shipped_store(tmp_path)
    assert not store.problems()
    boards = [
        board for board in Boards(store, competition.task_versions).all() if board.device_kind == "cuda"
    ]
    assert {board.task for board in boards if board.rows} == set(TASKS)
    assert all(store.source(row.sha256) for board in boards for row in board.rows)
    assert boards_csv(boards) == (ROOT / "tests" / "store" / "shipped.csv").read_bytes()
