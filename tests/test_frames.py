"""Results in pandas."""

import subprocess
import sys

import pytest

import harness
from harness.views.export import COLUMNS
from tests.support import ROOT, shipped_store, store_of


def test_the_board_has_the_columns_of_the_csv_and_joins_with_the_runs(tmp_path):
    shipped_store(tmp_path)
    board = harness.load_board(tmp_path)
    runs = harness.load_runs(str(tmp_path / "results"))
    assert [*board.columns] == [*COLUMNS] and board["score_us"].dtype == float
    joined = board.merge(runs, left_on="run_id", right_on="id", suffixes=("", "_of_run"))
    assert len(joined) == len(board) > 4 and set(joined["verdict"]) == {"passed"}
    assert (joined["ran_at"] >= joined["submitted_at"]).all()
    assert not (tmp_path / "leaderboard.csv").exists()


def test_a_folder_with_no_runs_gives_empty_frames_with_their_columns():
    store = store_of([])
    assert "cause" in harness.load_runs(store.folder) and harness.load_board(store.folder)["rank"].empty


@pytest.mark.parametrize("load", ["load_runs", "load_board"])
def test_a_wrong_folder_is_a_usage_error(tmp_path, load):
    for out in (tmp_path, tmp_path / "absent", 5):
        with pytest.raises(harness.UsageError):
            getattr(harness, load)(out)


def test_no_command_that_does_without_pandas_imports_it():
    verbs = [path.stem for path in (ROOT / "harness" / "cli").glob("[a-z]*.py") if path.stem != "suite"]
    modules = ", ".join(["harness.server.app", *(f"harness.cli.{verb}" for verb in verbs)])
    code = f"import sys, {modules}; harness.Judge; print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"
