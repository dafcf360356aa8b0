"""Boards for programs: JSON objects and `leaderboard.csv`."""

import csv
import io
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from harness.common.text import printable
from harness.model.run import Run
from harness.ranking.board import Board, Row
from harness.ranking.placing import Placing
from harness.ranking.speed import Speed

_ROW_FIELDS = (
    "rank",
    "submission",
    "author",
    "score_us",
    "low_us",
    "high_us",
    "times_us",
    "speedup",
    "full_range",
    "emulated",
    "host_counted",
    "judge_clock",
    "runs",
    "sha256",
    "submitted_at",
    "run_id",
)
_row_values = attrgetter(*_ROW_FIELDS)
COLUMNS = ("task", "device", *_ROW_FIELDS, *Speed._fields, "wider_dtype", "disturbed")
# A spreadsheet runs a cell that starts with one of these, and shows one that starts with ' as text.
_FORMULA_STARTS = ("=", "+", "-", "@", "'")
_TRUTH = {True: "true", False: "false", None: ""}


def row_json(board: Board, row: Row) -> dict[str, Any]:
    """One row, with the keys of `COLUMNS`."""
    return dict(zip(COLUMNS, _values(board, row), strict=True))


def _values(board: Board, row: Row) -> tuple[Any, ...]:
    speed = row.speed or [None] * len(Speed._fields)
    return board.task, board.device, *_row_values(row), *speed, row.wider_dtype, row.disturbed


def run_json(run: Run, placing: Placing | None) -> dict[str, Any]:
    """A record, with its rank, and whether it is late or disturbed as the board now stands."""
    if placing is None:
        return run.to_json() | {"rank": None}
    rank = placing.row.rank if placing.row and not placing.why_not else None
    return run.to_json() | {"disturbed": placing.disturbed, "late": placing.late, "rank": rank}


def boards_csv(boards: Sequence[Board]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for board in boards:
        names = text_cell(board.task), text_cell(board.device)
        writer.writerows((*names, *_cells(row)) for row in board.rows)
    return text.getvalue().encode()


def _cells(row: Row) -> tuple[object, ...]:
    """A row's cells of `COLUMNS`, from `rank` on."""
    *rates, limit = row.speed or (None, None, None, "")
    return (
        row.rank,
        text_cell(row.submission),
        text_cell(row.author),
        row.score_us,
        row.low_us,
        row.high_us,
        " ".join(map(str, row.times_us)),
        row.speedup,
        _TRUTH[row.full_range],
        " ".join(row.emulated),
        _TRUTH[row.host_counted],
        _TRUTH[row.judge_clock],
        row.runs,
        text_cell(row.sha256),
        row.submitted_at,
        text_cell(row.run_id),
        *rates,
        text_cell(str(limit)),
        _TRUTH[row.wider_dtype],
        _TRUTH[row.disturbed],
    )


def text_cell(value: str) -> str:
    """A cell that a spreadsheet shows as text, and never runs."""
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
