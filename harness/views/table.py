"""A board in the terminal."""

from collections.abc import Callable, Collection, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table

from harness.common import clock
from harness.common.text import plural, printable, some
from harness.model import emulation
from harness.model.run import Run
from harness.model.task import shape_label
from harness.ranking.board import Board, Row
from harness.views.terminal import add_speed_columns, entry_name, figure, make_table, plain, speed_cells

# A row with its style, or a gap.
_Line = tuple[Row, str] | None

TOP = 20
_COLUMNS_FOR_ONE_TABLE = 110
CHECKED_ONLY = "Passed on emulated tensor cores or in Triton's interpreter, and so not timed"
LEGEND = {
    "=": "tied: the scores cannot be told apart",
    "E": "used emulated FP4 torch._scaled_mm, so it mostly times our emulation",
    "R": "written for another GPU, and built for this one instead",
    "L": "Blackwell instructions were emulated with several older ones each",
    "H": "includes time on the CPU: the call kept the GPU waiting",
    "J": "timed by our independent clock, since the in-process timer gave much less",
    "D": "timed on a busy machine; judge it again on a quiet one",
    "W": "returned a wider float than the reference, such as fp32 for fp16",
}


def render_boards(
    boards: Sequence[Board],
    width: int,
    is_own: Callable[[Board, Row], bool] = lambda board, row: False,
    top: int | None = TOP,
    brief: bool = False,
) -> Group:
    """Draw the boards: the first `top` rows of each, and one's own below them.

    `brief` leaves out the legend, and any second table.
    """
    parts: list[RenderableType] = []
    for board in boards:
        if parts:
            parts.append("")
        parts += _board(board, _lines(board, is_own, top), width, brief)
    return Group(*parts)


def rows_of(runs: Collection[Run]) -> Callable[[Board, Row], bool]:
    """A test for whether a row belongs to the entry of one of these runs."""
    entries = {run.row for run in runs}
    return lambda board, row: (board.task, row.author, row.submission) in entries


def _lines(board: Board, is_own: Callable[[Board, Row], bool], top: int | None) -> list[_Line]:
    own = [at for at, row in enumerate(board.rows) if is_own(board, row)]
    shown = set(range(len(board.rows))[:top]) | set(own[:top])
    # Highlighting every one of several rows would single out none.
    owns_all_of_several = len(own) == len(board.rows) and len(own) > 1
    marked = set() if owns_all_of_several else set(own)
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
        yield ""
        yield _speeds(lines)
    if board.checked_only:
        names = checked_only_names(board)
        listed = names[:TOP]
        if len(names) > TOP:
            listed.append(f"and {len(names) - TOP:,} more")
        yield plain(f"{CHECKED_ONLY}: {', '.join(listed)}")
    if not brief:
        yield plain("\n".join([*_legend(board, rows), *remarks(board)]), "dim")


def _legend(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    if not rows:
        yield "No entry is ranked."
        return
    if len(rows) < board.row_count:
        yield f"{len(rows):,} of {board.row_count:,} rows; `leaderboard` takes --top, --all and --author."
    yield f"Times in µs; the score is {score_rule(board)}. Full: right on the full range of values."
    if any(row.is_narrow for row in rows):
        yield "An entry that is not right there ranks below every entry that is, however fast it runs."
    if any(row.speed for row in rows):
        yield "SoL: its speed, as a share of the most that this device was measured to do."
    yield from (f"S{number}: {shape_label(shape)}" for number, shape in enumerate(board.shapes, 1))
    used = {mark for row in rows for mark in marks_of(row) + rank_label(row)}
    yield from (f"{mark}   {meaning}" for mark, meaning in LEGEND.items() if mark in used)


def checked_only_names(board: Board) -> list[str]:
    return ["/".join(filter(None, entry)) for entry in board.checked_only]


def score_rule(board: Board) -> str:
    """The rule by which the board's scores follow from the shapes' times, in words."""
    return {"mean": "their mean", "last": "the last shape's"}.get(board.ranking_by, "their geometric mean")


def remarks(board: Board) -> Iterator[str]:
    """Lines on the rules that shape a board, and on what is not ranked."""
    if board.frozen_at:
        yield f"Frozen: entries since {clock.label(board.frozen_at)} are judged and count, but are not shown."
    if board.house:
        times = [f"{row.submission} ({figure(row.score_us)} µs)" for row in board.house]
        yield f"To beat: {some(times)}."
    yield from remarks_on_runs(board)


def remarks_on_runs(board: Board) -> Iterator[str]:
    """Lines on a weak task, and on what is on record and not ranked."""
    if board.warnings:
        yield "This task cannot tell right from wrong, so it ranks nobody."
        yield from (f"{printable(warning[:1].upper() + warning[1:])}." for warning in board.warnings)
    if board.deadline:
        late = f"; {plural(board.late_runs, 'late run')} not ranked" if board.late_runs else ""
        yield f"Deadline: {clock.label(board.deadline)}{late}."
    if board.stale_runs:
        yield f"{plural(board.stale_runs, 'stale run')} not ranked: the task or the method has changed since."
    if board.disturbed_runs:
        yield f"{plural(board.disturbed_runs, 'disturbed run')} not ranked: the device was shared or slow."
    if board.withdrawn_versions:
        yield f"{plural(board.withdrawn_versions, 'version')} withdrawn."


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
            rank_label(row),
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
        if line is None:
            table.add_row("⋮", style="dim")
        else:
            row, style = line
            table.add_row(*cells(row), style=style)
    return table


def rank_label(row: Row) -> str:
    return f"{row.rank}=" if row.tied else str(row.rank)


def marks_of(row: Row) -> str:
    """A row's letters in the Marks column."""
    marks = ""
    if emulation.SCALED_MM in row.emulated:
        marks += "E"
    if emulation.RETARGET in row.emulated:
        marks += "R"
    if emulation.LOWERED in row.emulated:
        marks += "L"
    if row.host_counted:
        marks += "H"
    if row.judge_clock:
        marks += "J"
    if row.wider_dtype:
        marks += "W"
    if row.disturbed:
        marks += "D"
    return marks
