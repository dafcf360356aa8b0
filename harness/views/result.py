"""One run in the terminal."""

from rich.console import Console
from rich.table import Table

from harness.model.run import Run
from harness.model.task import shape_label
from harness.model.verdict import Verdict
from harness.ranking.board import Board
from harness.ranking.counting import is_rankable
from harness.ranking.speed import speed_of
from harness.text import plural
from harness.views.terminal import (
    add_speed_columns,
    entry_name,
    figure,
    headline,
    indented,
    make_table,
    plain,
    print_indented,
    speed_cells,
)


def show_run(console: Console, run: Run, board: Board | None) -> None:
    console.print(headline(run.verdict, entry_name(run), f"in {run.duration_s:.1f} s"))
    lines = [plain(f"task {run.task} (from {run.task_from})", "dim"), plain(f"on {run.device}", "dim")]
    lines += [plain(line) for line in run.reason.splitlines()]
    print_indented(console, lines)
    if run.score_us:
        for table in [_times(run), *[_speeds(run)] * bool(speed_of(run.benchmarks))]:
            console.print(indented(table))
    lines = [plain(note, "yellow") for note in _notes(run)]
    if standing := _standing(run, board):
        lines.append(plain(standing, "bold"))
    print_indented(console, lines)


def _times(run: Run) -> Table:
    table = make_table(
        "Shape", ">Time µs", ">±", ">Samples", ">Judge µs", *[">Host µs"] * (run.device_kind != "cpu")
    )
    for b in run.benchmarks:
        cells = [figure(b.time_us), figure((b.high_us - b.low_us) / 2), str(b.samples), figure(b.judge_us)]
        cells.append(figure(b.host_us) + "*" * b.host_counted)
        table.add_row(plain(shape_label(b.shape)), *cells[: len(table.columns) - 1])
    return table


def _speeds(run: Run) -> Table:
    table = make_table("Shape", ">Floor µs")
    add_speed_columns(table)
    for b in run.benchmarks:
        table.add_row(plain(shape_label(b.shape)), figure(b.floor_us), *speed_cells(speed_of([b])))
    return table


def _notes(run: Run) -> list[str]:
    notes = []
    if run.score_us and any(benchmark.host_counted for benchmark in run.benchmarks):
        notes.append("* host time counted: the call could not be queued ahead of the GPU")
    for benchmark in run.benchmarks if run.score_us else ():
        if benchmark.clock == "judge":
            read = f"its worker read {figure(benchmark.worker_us)} µs"
            notes.append(f"at {shape_label(benchmark.shape)} the judge's own clock is ranked; {read}")
    if run.emulated:
        notes.append(f"emulated: {', '.join(run.emulated)}")
    notes += [f"rewritten: {rewrite}" for rewrite in run.rewrites]
    if run.verdict is Verdict.PASSED and run.full_range is False:
        notes.append(f"fails the full-range check, which does not bind, {run.full_range_reason}")
    return notes


def _standing(run: Run, board: Board | None) -> str:
    row = board.row_of(run) if board else None
    shown = row is not None and row.sha256 == run.sha256
    if run.score_us is None:
        if row and not shown and not run.custom_shape:
            return "The board keeps an earlier version of this entry."
        return (
            f"Right at {'that' if run.custom_shape else 'every'} shape; not timed (--mode test)."
            if run.verdict is Verdict.PASSED
            else ""
        )
    score = f"score {figure(run.score_us)} µs"
    if not is_rankable(run):
        flag = "--shape" if run.custom_shape else "--seed" if run.replay else "--mode benchmark"
        return f"{score}; not ranked ({flag})"
    why = board.why_not(run) if board else "it is not on record"
    if why or not (board and row):
        return f"{score}; not ranked: {why}"
    pooled = f", by the median of {plural(len(row.runs), 'run')} ({figure(row.score_us)} µs)" * (
        len(row.runs) > 1
    )
    return f"{score}; rank {row.rank}{' (tied)' * row.tied} of {len(board.rows)}{pooled}"
