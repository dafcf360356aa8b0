"""Boards for programs: JSON objects and `leaderboard.csv`."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from harness.model.run import Run
from harness.ranking.board import Board, Row
from harness.ranking.counting import is_rankable
from harness.text import printable

_SPEED = ("gb_s", "tflop_s", "light_share", "limit")
COLUMNS = (
    *(
        "task",
        "device",
        "rank",
        "submission",
        "author",
        "score_us",
        "low_us",
        "high_us",
        "times_us",
        "speedup",
    ),
    *("full_range", "emulated", "host_counted", "judge_clock", "runs", "sha256", "submitted_at", "run_id"),
    *_SPEED,
)
# A spreadsheet runs a cell that starts with one of these, and shows one that starts with ' as text.
_FORMULA_STARTS = ("=", "+", "-", "@", "'")


def row_json(board: Board, row: Row) -> dict[str, Any]:
    speed = row.speed
    return {
        "task": board.task,
        "device": board.device,
        "rank": row.rank,
        "submission": row.submission,
        "author": row.author,
        "score_us": row.score_us,
        "low_us": row.low_us,
        "high_us": row.high_us,
        "times_us": row.times_us,
        "speedup": row.speedup,
        "full_range": row.full_range,
        "emulated": row.emulated,
        "host_counted": row.host_counted,
        "judge_clock": row.judge_clock,
        "runs": len(row.runs),
        "sha256": row.sha256,
        "submitted_at": row.submitted_at,
        "run_id": row.run_id,
    } | {key: getattr(speed, key, None) for key in _SPEED}


def run_json(run: Run, board: Board | None) -> dict[str, Any]:
    """The record, as the board now sees it."""
    if board is None:
        return run.to_json() | {"rank": None}
    row = board.row_of(run) if is_rankable(run) and not board.why_not(run) else None
    disturbed, late = run.disturbed or board.disturbed.get(run.id, ""), board.terms.is_late(run.submitted_at)
    return run.to_json() | {"disturbed": disturbed, "late": late, "rank": row and row.rank}


def boards_csv(boards: Sequence[Board]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for row in (row_json(board, row).values() for board in boards for row in board.rows):
        writer.writerow([_cell(value) if type(value) in (bool, str, tuple) else value for value in row])
    return text.getvalue().encode()


def _cell(value: bool | str | tuple[object, ...]) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    text = printable(value if isinstance(value, str) else " ".join(map(str, value)))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
