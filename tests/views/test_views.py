import csv
import dataclasses
import io
import json
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from harness.model.run import ShapeOutcome
from harness.model.verdict import Verdict
from harness.store.records import parse_run
from harness.views.export import boards_csv
from harness.views.live import live_boards
from harness.views.result import show_run
from harness.views.table import render_boards, rows_of
from harness.views.terminal import reason_line
from tests.support import ROOT, TASK_VERSIONS, placing, rank, record


def show_board(console, board):
    console.print(render_boards([board], console.width))


def shown(view, *arguments, width=80):
    console = Console(file=io.StringIO(), width=width)
    view(console, *arguments)
    return console.file.getvalue()


def csv_rows(*runs):
    return list(csv.DictReader(io.StringIO(boards_csv(rank(runs, TASK_VERSIONS)).decode())))


def test_the_widest_board_fits_80_columns_with_every_figure_whole():
    def wide(name, score_us, **fields):
        run = record(name, score_us, **fields)
        return dataclasses.replace(run, benchmarks=run.benchmarks * 4)

    runs = [
        wide("baseline", 12345),
        wide("核" * 30, 17.25, author="team", emulated=("retarget", "scaled_mm")),
    ]
    text = shown(show_board, *rank(runs, TASK_VERSIONS))
    assert max(map(cell_len, text.splitlines())) <= 80
    assert (text.count("12345"), text.count("17.25"), text.count("核")) == (5, 5, 60)
    assert "715.7" in text and "ER" in text and "mostly times our emulation" in text


@pytest.mark.parametrize("width", [80, 120])
def test_rates_and_the_speed_of_light_are_shown_at_any_width(width):
    run = record(score_us=8)
    (board,) = rank([run], TASK_VERSIONS)
    for text in (shown(show_board, board, width=width), shown(show_run, run, placing(run), width=width)):
        assert "2.50 0.500 62% memory" in " ".join(text.split())
    assert csv_rows(run)[0].items() >= {"gb_s": "2.5", "light_share": "0.625", "limit": "memory"}.items()


def test_a_record_from_before_there_were_floors_still_ranks():
    stored = json.loads(json.dumps(record().to_json()))
    for key in ("operations", "read_bytes", "floor_us", "limit"):
        del stored["benchmarks"][0][key]
    del stored["rewrites"], stored["emulation_allowed"]
    run = parse_run(json.dumps(stored).encode())
    assert "SoL" not in shown(show_board, *rank([run], TASK_VERSIONS))
    assert (csv_rows(run)[0]["rank"], csv_rows(run)[0]["light_share"]) == ("1", "")


def test_markup_and_escape_codes_stay_text():
    (board,) = rank([record("[red]x:smile:")], TASK_VERSIONS)
    assert "[red]x:smile:" in shown(show_board, board)
    run = record("[/x]", verdict=Verdict.CRASHED, reason="\x1b]0;title\x07\x9b2J [bold]")
    text = shown(show_run, run, placing(run))
    assert r"\x1b]0;title\x07\x9b2J [bold]" in text and "[/x]" in text


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@x", " =1", "'x"])
def test_a_formula_stays_text_in_the_csv(name):
    (row,) = csv_rows(record(name, author=name))
    assert row["submission"] == row["author"] == f"'{name}"


@given(st.text(min_size=1))
def test_any_name_makes_one_csv_row(name):
    (row,) = csv_rows(record(name))
    assert row["score_us"] == "10.0" and not set(row["submission"]) & set("\x1b\n\r\t\0")


def test_showing_the_boards_never_imports_torch():
    code = "import sys, harness.cli.leaderboard, harness.cli.run, harness.api.judge; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "harness.store.store" in modules and "torch" not in modules


def test_a_long_board_shows_its_top_and_ones_own_row():
    runs = [record(f"entry{number}", 10 * 1.1**number) for number in range(60)]
    boards = rank(runs, TASK_VERSIONS)
    text = shown(lambda console: console.print(render_boards(boards, 80, rows_of([runs[40]]))))
    assert [number for number in range(60) if f" entry{number} " in text] == [*range(20), 40]
    assert "21 of 60 rows" in text


def test_watch_keeps_the_verdict_under_a_long_reason():
    shapes = (ShapeOutcome("test", {"n": 1}, Verdict.CRASHED, "KeyError: " + "k" * 200),)
    run = dataclasses.replace(record("mine"), verdict=Verdict.CRASHED, score_us=None, shapes=shapes)
    console = Console(file=io.StringIO(), width=80, height=24, force_terminal=True, color_system=None)
    with live_boards(console, "Watching") as show:
        show([], run)
        assert re.search(r"crashed mine KeyError: k+…\nWatching", console.file.getvalue())


def test_the_one_line_of_a_hang_says_where_it_hung():
    gist = "it ran for 1 s; its log ends:"
    where = 'File "mine.py", line 3 in custom_kernel'
    run = record(verdict=Verdict.TIMEOUT, reason=f"{gist}\nStack (most recent call first):\n  {where}")
    assert reason_line(run) == f"{gist} {where}"
