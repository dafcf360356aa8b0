"""A board in the terminal."""

from collections.abc import Callable, Collection, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table

from harness import clock
from harness.model import emulation
from harness.model.run import Run
from harness.model.task import shape_label
from harness.ranking.board import Board, Row
from harness.text import plural
from harness.views.terminal import add_speed_columns, entry_name, figure, make_table, plain, speed_cells

# A row with its style, or a gap.
_Line = tuple[Row, str] | None

TOP = 20
_COLUMNS_FOR_ONE_TABLE = 110
LEGEND = {
    "=": "tied: the scores cannot be told apart",
    "E": "used emulated FP4 torch._scaled_mm, so it mostly times our emulation",
    "R": "written for another GPU, and built for this one instead",
    "L": "Blackwell instructions were emulated with several older ones each",
    "H": "host time counted: the call could not be queued ahead of the GPU",
    "J": "the judge's own clock read more than the worker's, and is ranked",
}


def render_boards(
    boards: Sequence[Board],
    width: int,
    is_own: Callable[[Board, Row], bool] = lambda board, row: False,
    top: int | None = TOP,
    brief: bool = False,
) -> Group:
    """Below the `top`, only one's own rows. `brief` leaves out the legend, and any second table."""
    parts: list[RenderableType] = []
    for board in boards:
        parts += [""] * bool(parts)
        parts += _board(board, _lines(board, is_own, top), width, brief)
    return Group(*parts)


def rows_of(runs: Collection[Run]) -> Callable[[Board, Row], bool]:
    entries = {run.row for run in runs}
    return lambda board, row: (board.task, row.author, row.submission) in entries


def _lines(board: Board, is_own: Callable[[Board, Row], bool], top: int | None) -> list[_Line]:
    own = [at for at, row in enumerate(board.rows) if is_own(board, row)]
    shown = {*range(len(board.rows))[:top], *own[:top]}
    marked = set(own) if len(own) < len(board.rows) or len(own) == 1 else set()
    lines: list[_Line] = []
    for at, row in enumerate(board.rows):
        if at in shown:
            lines.append((row, "cyan" if at in marked else ""))
        elif at - 1 in shown:
            lines.append(None)
    return lines


def _board(board: Board, lines: Sequence[_Line], width: int, brief: bool) -> Iterator[RenderableType]:
    yield plain(f"{board.task} on {board.device}", "bold")
    if board.device_kind == "cpu":
        yield plain("CPU board: small shapes and a host clock. It says nothing of GPU speed.", "yellow")
    rows = [line[0] for line in lines if line]
    has_speeds = any(row.speed for row in rows)
    together = has_speeds and width >= _COLUMNS_FOR_ONE_TABLE
    if rows:
        yield _table(board, lines, together)
    if has_speeds and not (together or brief):
        yield from ("", _speeds(lines))
    if not brief:
        yield plain("\n".join([*_legend(board, rows), *remarks(board)]), "dim")


def _legend(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    if not rows:
        yield "No entry is ranked."
        return
    if len(rows) < len(board.rows):
        yield f"{len(rows):,} of {len(board.rows):,} rows; `leaderboard` takes --top, --all and --author."
    yield f"Times in µs; the score is {score_rule(board)}. Full: the full-range check."
    yield from ["SoL: the share of this device's measured speed of light."] * any(row.speed for row in rows)
    yield from (f"S{number}: {shape_label(shape)}" for number, shape in enumerate(board.shapes, 1))
    used = {mark for row in rows for mark in marks_of(row) + "=" * row.tied}
    yield from (f"{mark}   {meaning}" for mark, meaning in LEGEND.items() if mark in used)


def score_rule(board: Board) -> str:
    return {"mean": "their mean", "last": "the last shape's"}.get(board.ranking_by, "their geometric mean")


def remarks(board: Board) -> Iterator[str]:
    """What is on record and not ranked."""
    if board.terms.deadline:
        late = f"; {plural(board.late_runs, 'late run')} not ranked" * bool(board.late_runs)
        yield f"Deadline: {clock.label(board.terms.deadline)}{late}."
    if board.stale_runs:
        yield f"{plural(board.stale_runs, 'stale run')} not ranked: the task or the method has changed since."
    if board.disturbed:
        yield f"{plural(len(board.disturbed), 'disturbed run')} not ranked: the device was shared or slow."
    if board.withdrawn:
        yield f"{plural(len(board.withdrawn), 'version')} withdrawn."


def _table(board: Board, lines: Sequence[_Line], with_speeds: bool) -> Table:
    table = make_table()
    table.add_column("#", no_wrap=True)
    table.add_column("Entry", overflow="fold")
    for header in ("Score", "±%", *(f"S{number}" for number, _ in enumerate(board.shapes, 1)), "×Base"):
        table.add_column(header, justify="right", no_wrap=True)
    if with_speeds:
        add_speed_columns(table)
    table.add_column("Full", no_wrap=True)
    table.add_column("Marks", no_wrap=True)
    return _filled(
        table,
        lines,
        lambda row: [
            f"{row.rank}{'=' * row.tied}",
            plain(entry_name(row)),
            plain(figure(row.score_us), "bold"),
            f"{100 * (row.high_us / row.score_us - 1):.1f}",
            *map(figure, row.times_us),
            "-" if row.speedup is None else figure(row.speedup),
            *(speed_cells(row.speed) if with_speeds else ()),
            {True: "yes", False: "no", None: "-"}[row.full_range],
            marks_of(row),
        ],
    )


def _speeds(lines: Sequence[_Line]) -> Table:
    table = make_table("Entry")
    add_speed_columns(table)
    return _filled(table, lines, lambda row: [plain(entry_name(row)), *speed_cells(row.speed)])


def _filled(table: Table, lines: Sequence[_Line], cells: Callable[[Row], list[RenderableType]]) -> Table:
    for line in lines:
        table.add_row(*(cells(line[0]) if line else ["⋮"]), style=line[1] if line else "dim")
    return table


def marks_of(row: Row) -> str:
    held = {
        "E": emulation.SCALED_MM in row.emulated,
        "R": emulation.RETARGET in row.emulated,
        "L": emulation.LOWERED in row.emulated,
        "H": row.host_counted,
        "J": row.judge_clock,
    }
    return "".join(mark for mark, holds in held.items() if holds)
