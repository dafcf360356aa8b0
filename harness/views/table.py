"""A board in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table

from harness.compat import marks
from harness.competition.task import shape_label
from harness.ranking.board import Board, Row
from harness.store.run import Run
from harness.text import plural
from harness.views.terminal import add_speed_columns, entry_name, figure, make_table, plain, speed_cells

_COLUMNS_FOR_ONE_TABLE = 110
LEGEND = {
    "=": "tied: the scores cannot be told apart",
    "E": "used emulated FP4 torch._scaled_mm, so it mostly times our emulation",
    "R": "written for another GPU, and built for this one instead",
    "L": "Blackwell instructions were emulated with several older ones each",
    "H": "host time counted: the call could not be queued ahead of the GPU",
    "J": "the judge's own clock read more than the worker's, and is ranked",
}


def render_boards(boards: Sequence[Board], highlight: Run | None, width: int, brief: bool = False) -> Group:
    """`brief` leaves out what would not fit beside a result: the legend, and a second table."""
    parts: list[RenderableType] = []
    for board in boards:
        parts += [""] * bool(parts)
        parts += _board(board, board.row_of(highlight) if highlight else None, width, brief)
    return Group(*parts)


def _board(board: Board, highlight: Row | None, width: int, brief: bool) -> Iterator[RenderableType]:
    yield plain(f"{board.task} on {board.device}", "bold")
    if board.device_kind == "cpu":
        yield plain("CPU board: small shapes and a host clock. It says nothing of GPU speed.", "yellow")
    has_speeds = any(row.speed for row in board.rows)
    together = has_speeds and width >= _COLUMNS_FOR_ONE_TABLE
    if board.rows:
        yield _table(board, highlight, together)
    if has_speeds and not (together or brief):
        yield from ("", _speeds(board, highlight))
    if not brief:
        yield plain("\n".join(_notes(board, has_speeds)), "dim")


def _notes(board: Board, has_speeds: bool) -> Iterator[str]:
    if board.rows:
        yield "Times in µs; the score is their geometric mean. Full: the full-range check."
        yield from ["SoL: the share of this device's measured speed of light."] * has_speeds
        yield from (f"S{number}: {shape_label(shape)}" for number, shape in enumerate(board.shapes, 1))
        used = {mark for row in board.rows for mark in marks_of(row) + "=" * row.tied}
        yield from (f"{mark}   {meaning}" for mark, meaning in LEGEND.items() if mark in used)
    else:
        yield "No entry is ranked."
    if board.stale_runs:
        yield f"{plural(board.stale_runs, 'stale run')} not ranked: the task or the method has changed since."
    if board.disturbed:
        yield f"{plural(len(board.disturbed), 'disturbed run')} not ranked: the device was shared or slow."
    if board.withdrawn:
        yield f"{plural(len(board.withdrawn), 'version')} withdrawn."


def _table(board: Board, highlight: Row | None, with_speeds: bool) -> Table:
    table = make_table()
    table.add_column("#", no_wrap=True)
    table.add_column("Entry", overflow="fold")
    for header in ("Score", "±%", *(f"S{number}" for number, _ in enumerate(board.shapes, 1)), "×Base"):
        table.add_column(header, justify="right", no_wrap=True)
    if with_speeds:
        add_speed_columns(table)
    table.add_column("Full", no_wrap=True)
    table.add_column("Marks", no_wrap=True)
    for row in board.rows:
        table.add_row(
            f"{row.rank}{'=' * row.tied}",
            plain(entry_name(row.latest)),
            plain(figure(row.score_us), "bold"),
            f"{100 * (row.high_us / row.score_us - 1):.1f}",
            *map(figure, row.times_us),
            "-" if row.speedup is None else figure(row.speedup),
            *(speed_cells(row.speed) if with_speeds else ()),
            {True: "yes", False: "no", None: "-"}[row.full_range],
            marks_of(row),
            style="cyan" if row is highlight else None,
        )
    return table


def _speeds(board: Board, highlight: Row | None) -> Table:
    table = make_table("Entry")
    add_speed_columns(table)
    for row in board.rows:
        style = "cyan" if row is highlight else None
        table.add_row(plain(entry_name(row.latest)), *speed_cells(row.speed), style=style)
    return table


def marks_of(row: Row) -> str:
    held = {
        "E": marks.SCALED_MM in row.emulated,
        "R": marks.RETARGET in row.emulated,
        "L": marks.LOWERED in row.emulated,
        "H": row.host_counted,
        "J": row.judge_clock,
    }
    return "".join(mark for mark, holds in held.items() if holds)
