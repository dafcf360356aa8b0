"""A board as the columns and cells of a table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness.model.task import shape_label
from harness.ranking.board import Board, Row
from harness.views.table import LEGEND, marks_of, rank_label
from harness.views.terminal import entry_name, figure, speed_cells


@dataclass(frozen=True)
class Column:
    """A column's heading, and how it sorts."""

    label: str
    meaning: str
    kind: str = "number"  # or "text", or "name"
    best_first: str = "ascending"


@dataclass(frozen=True)
class Cell:
    """One cell of the table: its text, and what it sorts by."""

    text: str
    key: float | None = None  # what a number sorts by
    interval: str = ""
    share: float | None = None


@dataclass(frozen=True)
class BoardTable:
    """A board's table, ready for the template."""

    columns: list[Column]
    rows: list[tuple[Cell, ...]]
    legend: dict[str, str]


_NOTHING = Cell("")
_SPEED_COLUMNS = (
    Column("SoL", "The share of the speed of light", best_first="descending"),
    Column("GB/s", "The fewest bytes read, over the time", best_first="descending"),
    Column("TFLOP/s", "The operations, over the time", best_first="descending"),
    Column("Limit", "What sets the speed of light", "text"),
)


def standings_of(board: Board) -> BoardTable:
    """Lay a board out. A column in which no row has anything is left out."""
    filled = [(column, cells) for column, cells in _columns(board) if any(cell.text for cell in cells)]
    used = {mark for row in board.rows for mark in marks_of(row) + rank_label(row)}
    return BoardTable(
        columns=[column for column, _ in filled],
        rows=list(zip(*(cells for _, cells in filled), strict=True)),
        legend={mark: meaning for mark, meaning in LEGEND.items() if mark in used},
    )


def sort_keys(board: Board) -> dict[str, Callable[[Row], Any]]:
    """What each column but the rank sorts by, by its label. Unlike a cell, a key reads no record."""
    keys: dict[str, Callable[[Row], Any]] = {
        "Entry": entry_name,
        "Score": lambda row: row.score_us,
        "×Base": lambda row: row.speedup,
        "SoL": lambda row: row.speed and row.speed.light_share,
        "GB/s": lambda row: row.speed and row.speed.gb_s,
        "TFLOP/s": lambda row: row.speed and row.speed.tflop_s,
        "Limit": lambda row: row.speed and row.speed.limit,
        "Runs": lambda row: row.runs,
        "Full": lambda row: row.full_range,
        "Marks": lambda row: marks_of(row) or None,
    }
    return keys | {f"S{index + 1}": partial(_time_at, index) for index in range(len(board.shapes))}


def _time_at(index: int, row: Row) -> float | None:
    return row.times_us[index] if index < len(row.times_us) else None


def _columns(board: Board) -> Iterator[tuple[Column, list[Cell]]]:
    def each(cell: Callable[[Row], Cell]) -> list[Cell]:
        return [cell(row) for row in board.rows]

    yield Column("#", "Rank"), each(lambda row: Cell(rank_label(row), row.rank))
    yield Column("Entry", "Author and entry", "name"), each(lambda row: Cell(entry_name(row)))
    yield (
        Column("Score", "In µs, from the shapes' times"),
        each(lambda row: _time(row.score_us, row.low_us, row.high_us)),
    )
    for index, shape in enumerate(board.shapes):
        yield Column(f"S{index + 1}", shape_label(shape)), each(partial(_shape_time, index))
    yield (
        Column("×Base", "The speed-up over the baseline", best_first="descending"),
        each(lambda row: _NOTHING if row.speedup is None else Cell(figure(row.speedup), row.speedup)),
    )
    speeds_by_column = zip(*map(_speeds, board.rows), strict=True)
    for column, cells in zip(_SPEED_COLUMNS, speeds_by_column, strict=True):
        yield column, list(cells)
    yield (
        Column("Runs", "How many runs are pooled", best_first="descending"),
        each(lambda row: Cell(str(row.runs), row.runs)),
    )
    yield (
        Column("Full", "Whether it passed the full-range check", "text", "descending"),
        each(lambda row: Cell({True: "yes", False: "no", None: ""}[row.full_range])),
    )
    yield Column("Marks", "See the notes under the table", "text"), each(lambda row: Cell(marks_of(row)))


def _time(time_us: float, low_us: float, high_us: float) -> Cell:
    low = figure(low_us)
    high = figure(high_us)
    if low == high and time_us >= 1000:
        low = f"{low_us:.1f}"
        high = f"{high_us:.1f}"
    return Cell(figure(time_us), time_us, f"{low}–{high}")


def _shape_time(index: int, row: Row) -> Cell:
    if index >= len(row.times_us):
        return _NOTHING
    time_us = row.times_us[index]
    latest = row.latest.benchmarks[index]
    scale = time_us / latest.time_us
    return _time(time_us, latest.low_us * scale, latest.high_us * scale)


def _speeds(row: Row) -> tuple[Cell, ...]:
    speed = row.speed
    if speed is None:
        return (_NOTHING,) * len(_SPEED_COLUMNS)
    gb_s, tflop_s, share, _ = (text.plain for text in speed_cells(speed))
    return (
        Cell(share, speed.light_share, share=min(speed.light_share, 1.0)),
        Cell(gb_s, speed.gb_s),
        Cell(tflop_s, speed.tflop_s),
        Cell(speed.limit),
    )
