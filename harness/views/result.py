"""One run in the terminal."""

from rich.console import Console
from rich.table import Table

from harness.model.run import NARROW_TEXT, Run, memory_text, own_share_text
from harness.model.shape import typed
from harness.model.task import shape_label
from harness.model.verdict import Verdict
from harness.ranking.board import Row
from harness.ranking.placing import Placing
from harness.ranking.speed import speed_of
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

_FLAGS_IN_WORDS = {
    "--shape": "it was tried at one shape",
    "--seed": "it replayed another run's values",
    "--original": "it had only the problem's own check",
    "--mode benchmark": "it was sent to be checked and timed, for no rank",
    "--mode test": "it was sent only to be checked",
}


def show_run(console: Console, run: Run, placing: Placing | None, standing: str = "") -> None:
    """Print a run's verdict, times, notes and rank. A server's `standing` takes the place of the last."""
    console.print(headline(run.verdict, entry_name(run), f"in {run.duration_s:.1f} s"))
    lines = [plain(f"task {run.task} (from {run.task_from})", "dim"), plain(f"on {run.device}", "dim")]
    lines += [plain(line) for line in run.reason.splitlines()]
    print_indented(console, lines)
    if run.verdict is Verdict.WRONG and len(run.shapes) > 1:
        console.print(indented(_outcomes(run)))
    if run.score_us:
        console.print(indented(_times(run)))
        if speed_of(run.benchmarks):
            console.print(indented(_speeds(run)))
    lines = [plain(note, "yellow") for note in notes_on(run)]
    if run.own_share is not None and run.verdict is Verdict.PASSED:
        lines.append(plain(own_share_text(run.own_share)))
    if run.peak_memory_bytes is not None and run.baseline:
        lines.append(plain(memory_text(run)))
    if run.speedup and run.reference_us:
        reference = f"the reference ({run.baseline}), which takes {figure(run.reference_us)} µs"
        noise = "; that is within the noise" if run.is_within_noise else ""
        lines.append(plain(f"speed-up {run.speedup:.2f}× over {reference}{noise}", "bold"))
    standing = standing or standing_of(run, placing)
    if standing:
        lines.append(plain(standing, "bold"))
    print_indented(console, lines)


def _outcomes(run: Run) -> Table:
    """A table of the shapes, grouped by outcome so that it stays short under `watch`."""
    table = make_table("Outcome", "Shapes")
    words = {Verdict.PASSED: "right", None: "not reached"}
    for verdict in dict.fromkeys(outcome.verdict for outcome in run.shapes):
        shapes = [
            typed(outcome.shape) + ("*" if outcome.stage == "benchmark" else "")
            for outcome in run.shapes
            if outcome.verdict is verdict
        ]
        style = {Verdict.PASSED: "green", None: "dim"}.get(verdict, "red")
        table.add_row(plain(words.get(verdict) or str(verdict), style), plain("  ".join(shapes)))
    table.caption = "* a benchmark"
    table.caption_justify = "left"
    return table


def _times(run: Run) -> Table:
    headers = ["Shape", ">Time µs", ">±", ">Samples", ">Judge µs"]
    shows_host_time = run.device_kind != "cpu"
    if shows_host_time:
        headers.append(">Host µs")
    table = make_table(*headers)
    for benchmark in run.benchmarks:
        half_width_us = (benchmark.high_us - benchmark.low_us) / 2
        cells = [
            figure(benchmark.time_us),
            figure(half_width_us),
            str(benchmark.samples),
            figure(benchmark.judge_us),
        ]
        if shows_host_time:
            cells.append(figure(benchmark.host_us) + ("*" if benchmark.host_counted else ""))
        table.add_row(plain(shape_label(benchmark.shape)), *cells)
    return table


def _speeds(run: Run) -> Table:
    table = make_table("Shape", ">Floor µs")
    add_speed_columns(table)
    for benchmark in run.benchmarks:
        table.add_row(
            plain(shape_label(benchmark.shape)),
            figure(benchmark.floor_us),
            *speed_cells(speed_of([benchmark])),
        )
    return table


def notes_on(run: Run) -> list[str]:
    """The notes that a run's author should read, besides its verdict."""
    notes = [f"warning, {warning}" for warning in run.warnings]
    if run.wider_dtype and run.verdict is Verdict.PASSED:
        notes.append("it returned a wider float than the reference, which this task accepts and marks with W")
    if run.score_us:
        notes += _notes_on_timing(run)
    if run.verdict is Verdict.PASSED and run.original_verdict is Verdict.WRONG:
        notes.append("it misses the task's tolerance, but is near enough to the exact answer")
    if run.emulated:
        notes.append(f"emulated: {', '.join(run.emulated)}")
    notes += [f"warning, {diagnosis}" for diagnosis in run.diagnoses if diagnosis not in run.reason]
    notes += [f"rewritten: {rewrite}" for rewrite in run.rewrites]
    if run.verdict is Verdict.PASSED and run.full_range is False:
        notes.append(NARROW_TEXT)
        notes.append(run.full_range_reason)
    return notes


def _notes_on_timing(run: Run) -> list[str]:
    notes = []
    if any(benchmark.host_counted for benchmark in run.benchmarks):
        notes.append(
            "* includes time on the CPU: the call kept the GPU waiting, for example by synchronising"
        )
    for benchmark in run.benchmarks:
        if benchmark.clock == "judge":
            notes.append(
                f"at {shape_label(benchmark.shape)}: timed at {figure(benchmark.time_us)} µs by our "
                "independent clock, which is used here; "
                f"the in-process timer gave {figure(benchmark.worker_us)}"
            )
    if run.disturbed:
        notes.append(f"the machine was busy, so do not trust this time: {run.disturbed}")
    if run.timed_values != "own":
        notes.append(f"timed on {run.timed_values} values: on the task's own, an entry could skip the work")
    return notes


def standing_of(run: Run, placing: Placing | None, names_flags: bool = True) -> str:
    """A run's score and rank, or why it has none. A site's readers have typed no flags."""
    row = placing.row if placing else None
    flag = _unranking_flag(run)
    asked = flag if names_flags else _FLAGS_IN_WORDS.get(flag, "")
    if run.score_us is None:
        return _standing_without_score(run, row, asked)
    score = f"score {figure(run.score_us)} µs"
    if not run.rankable:
        return f"{score}; not ranked ({asked})"
    if placing is None:
        return f"{score}; not ranked: it is not on record"
    if row is None or (placing.why_not and not placing.is_outdone):
        return f"{score}; not ranked: {placing.why_not}"
    rank = f"rank {row.rank}{' (tied)' if row.tied else ''} of {placing.row_count}"
    if placing.is_outdone:
        return f"{score}; the board keeps your best, {row.submission}: {figure(row.score_us)} µs, {rank}"
    pooled = f", by the median of {row.runs:,} runs ({figure(row.score_us)} µs)" if row.runs > 1 else ""
    return f"{score}; {rank}{pooled}"


def _standing_without_score(run: Run, row: Row | None, asked: str) -> str:
    shapes = "that shape" if run.custom_shape else "every shape"
    if run.has_disturbed_time:
        return f"Right at {shapes}, but it has no time, since every try was disturbed: {run.disturbed}."
    if run.verdict is Verdict.PASSED and run.untimed_on:
        return f"Right at {shapes}, {run.untimed_on}; not timed."
    if row and row.sha256 != run.sha256 and not run.custom_shape:
        return "The board keeps an earlier version of this entry."
    if run.verdict is Verdict.PASSED:
        return f"Right at {shapes}; not timed ({asked})."
    return ""


def _unranking_flag(run: Run) -> str:
    """The flag that kept a run off the board."""
    if run.mode == "test":
        return "--mode test"
    if run.custom_shape:
        return "--shape"
    if run.replay:
        return "--seed"
    if run.original:
        return "--original"
    return "--mode benchmark"
