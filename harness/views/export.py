"""Boards for programs: JSON objects and `leaderboard.csv`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from harness.ranking.board import Board, Row
from harness.store.run import Run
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
    run, speed = row.latest, row.speed
    return {
        "task": board.task,
        "device": board.device,
        "rank": row.rank,
        "submission": run.submission,
        "author": run.author,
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
        "sha256": run.sha256,
        "submitted_at": row.runs[0].submitted_at,
        "run_id": run.id,
    } | {key: getattr(speed, key, None) for key in _SPEED}


def run_json(run: Run, board: Board | None) -> dict[str, Any]:
    row = board.row_of(run) if board else None
    disturbed = board.disturbed.get(run.id, run.disturbed) if board else run.disturbed
    return run.to_json() | {"disturbed": disturbed, "rank": row.rank if row and run in row.runs else None}


def boards_csv(boards: Sequence[Board]) -> bytes:
    rows = [{key: _cell(value) for key, value in row_json(b, row).items()} for b in boards for row in b.rows]
    return pd.DataFrame(rows, columns=list(COLUMNS)).to_csv(index=False, lineterminator="\n").encode()


def _cell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "", True: "true", False: "false"}[value]
    text = printable(" ".join(map(str, value)) if isinstance(value, tuple) else str(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
