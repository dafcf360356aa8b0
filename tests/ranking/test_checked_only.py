"""Entries that passed on emulated tensor cores are listed apart from the ranked rows."""

import dataclasses
import io

from rich.console import Console

from harness.model.verdict import Verdict
from harness.views.export import boards_csv
from harness.views.page.render import render_page
from harness.views.table import render_boards
from tests.support import rank, record


def checked(name, version="v1", **fields):
    run = record(name, version=version, emulated=("tcgen05",), benchmarks=(), **fields)
    return dataclasses.replace(run, score_us=None)


def test_they_are_named_under_the_table_and_on_the_page_and_have_no_row():
    boards, console = (
        rank([record("timed"), checked("<b>", author="ada")]),
        Console(file=io.StringIO(), width=120),
    )
    console.print(render_boards(boards, 120))
    assert "and so not timed: ada/<b>" in console.file.getvalue()
    assert "<bdi>ada/&lt;b&gt;</bdi>" in render_page(boards, "")
    assert [row.submission for row in boards[0].rows] == ["timed"] and b"ada" not in boards_csv(boards)


def test_only_an_entry_whose_latest_passing_version_was_emulated_is_listed():
    runs = [checked("since timed"), record("since timed", version="v2")]
    runs += [
        record("was timed"),
        checked("was timed", "v2"),
        checked("withdrawn"),
        checked("tried", mode="test"),
    ]
    runs += [checked("flaky"), checked("flaky", verdict=Verdict.WRONG)]
    [board] = rank(runs, withdrawn=[("task", "", "withdrawn", "v1")])
    assert board.checked_only == (("", "was timed"),) and len(board.rows) == 2
