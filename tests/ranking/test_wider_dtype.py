"""Rows of entries that return a wider float, as the task's rule on that changes."""

from harness.model.task_version import TaskVersion
from harness.model.verdict import Verdict
from harness.views.export import row_json
from harness.views.table import marks_of
from tests.support import TASK_VERSIONS, rank, record

ACCEPTING = {"task": TaskVersion({"cuda": "now"}, wider_dtype=True)}


def test_the_row_is_marked_and_leaves_if_the_task_stops_accepting_it():
    runs = [record("wide", 5.0, wider_dtype=True), record("narrow")]
    [board] = rank(runs, ACCEPTING)
    assert [(marks_of(row), row_json(board, row)["wider_dtype"]) for row in board.rows] == [
        ("W", True),
        ("", False),
    ]
    [board] = rank(runs, TASK_VERSIONS)
    assert ([row.submission for row in board.rows], board.stale_runs) == (["narrow"], 1)


def test_a_version_that_was_wrong_for_its_dtype_alone_can_be_ranked_once_that_is_accepted():
    reason = "at benchmark shape m=1, call 1: the result has dtype float32; expected float16"
    runs = [record(verdict=Verdict.WRONG, reason=reason), record(wider_dtype=True)]
    assert len(rank(runs, ACCEPTING)[0].rows) == 1
