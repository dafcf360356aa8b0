"""One run in the terminal."""

from rich.console import Console
from rich.table import Table

from harness.model.emulation import TCGEN05
from harness.model.run import NARROW_TEXT, Run, memory_text, own_share_text
from harness.model.shape import typed
from harness.model.task import shape_label
from harness.model.verdict import Verdict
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


def show_run(console: Console, run: Run, placing: Placing | None, standing: str = "") -> None:
    """Print a run's verdict, times, notes and rank. A server's `standing` takes the place of the last."""
    console.print(headline(run.verdict, entry_name(run), f"in {run.duration_s:.1f} s"))
    lines = [plain(f"task {run.task} (from {run.task_from})", "dim"), plain(f"on {run.device}", "dim")]
    lines += [plain(line) for line in run.reason.splitlines()]
    print_indented(console, lines)
    if run.verdict is Verdict.WRONG and len(run.shapes) > 1:
        console.print(indented(_outcomes(run)))
    if run.score_us:
        for table in [_times(run), _speeds(run)] if speed_of(run.benchmarks) else [_times(run)]:
            console.print(indented(table))
    lines = [plain(note, "yellow") for note in notes_on(run)]
    if run.own_share is not None and run.verdict is Verdict.PASSED:
        lines.append(plain(own_share_text(run.own_share)))
    if run.peak_memory_bytes is not None and run.baseline:
        lines.append(plain(memory_text(run)))
    if run.speedup and run.reference_us:
        reference = f"the reference ({run.baseline}), which takes {figure(run.reference_us)} µs"
        noise = "; that is within the noise" if run.is_within_noise else ""
        lines.append(plain(f"speed-up {run.speedup:.2f}× over {reference}{noise}", "bold"))
    if standing := standing or standing_of(run, placing):
        lines.append(plain(standing, "bold"))
    print_indented(console, lines)


def _outcomes(run: Run) -> Table:
    """The shapes by outcome, so that it stays short under `watch`."""
    table = make_table("Outcome", "Shapes")
    words = {Verdict.PASSED: "right", None: "not reached"}
    for verdict in dict.fromkeys(outcome.verdict for outcome in run.shapes):
        shapes = [
            typed(it.shape) + ("*" if it.stage == "benchmark" else "")
            for it in run.shapes
            if it.verdict is verdict
        ]
        style = {Verdict.PASSED: "green", None: "dim"}.get(verdict, "red")
        table.add_row(plain(words.get(verdict) or str(verdict), style), plain("  ".join(shapes)))
    table.caption, table.caption_justify = "* a benchmark", "left"
    return table


def _times(run: Run) -> Table:
    host = [] if run.device_kind == "cpu" else [">Host µs"]
    table = make_table("Shape", ">Time µs", ">±", ">Samples", ">Judge µs", *host)
    for b in run.benchmarks:
        cells = [figure(b.time_us), figure((b.high_us - b.low_us) / 2), str(b.samples), figure(b.judge_us)]
        cells.append(figure(b.host_us) + ("*" if b.host_counted else ""))
        table.add_row(plain(shape_label(b.shape)), *cells[: len(table.columns) - 1])
    return table


def _speeds(run: Run) -> Table:
    table = make_table("Shape", ">Floor µs")
    add_speed_columns(table)
    for b in run.benchmarks:
        table.add_row(plain(shape_label(b.shape)), figure(b.floor_us), *speed_cells(speed_of([b])))
    return table


def notes_on(run: Run) -> list[str]:
    """What its author should know of a run, besides its verdict."""
    notes = [f"warning, {warning}" for warning in run.warnings]
    if run.wider_dtype and run.verdict is Verdict.PASSED:
        notes.append("it returned a wider float than the reference, which this task accepts and marks with W")
    if run.score_us and any(benchmark.host_counted for benchmark in run.benchmarks):
        notes.append(
            "* includes time on the CPU: the call kept the GPU waiting, for example by synchronising"
        )
    for benchmark in run.benchmarks if run.score_us else ():
        if benchmark.clock == "judge":
            notes.append(
                f"at {shape_label(benchmark.shape)}: timed at {figure(benchmark.time_us)} µs by our "
                "independent clock, which is used here; "
                f"the in-process timer gave {figure(benchmark.worker_us)}"
            )
    if run.score_us and run.disturbed:
        notes.append(f"the machine was busy, so do not trust this time: {run.disturbed}")
    if run.score_us and run.timed_values != "own":
        notes.append(f"timed on {run.timed_values} values: on the task's own, an entry could skip the work")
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


def standing_of(run: Run, placing: Placing | None) -> str:
    """A run's score and rank, or why it has none."""
    row = placing.row if placing else None
    shapes = "that shape" if run.custom_shape else "every shape"
    if run.score_us is None:
        if run.has_disturbed_time:
            return f"Right at {shapes}, but it has no time, since every try was disturbed: {run.disturbed}."
        if run.verdict is Verdict.PASSED and TCGEN05 in run.emulated:
            return f"Right at {shapes}, on Blackwell's tensor cores in software; not timed."
        if row and row.sha256 != run.sha256 and not run.custom_shape:
            return "The board keeps an earlier version of this entry."
        untimed = f"Right at {shapes}; not timed (--mode test)."
        return untimed if run.verdict is Verdict.PASSED else ""
    score = f"score {figure(run.score_us)} µs"
    if not run.rankable:
        flags = {"--shape": run.custom_shape, "--seed": run.replay, "--original": run.original}
        flag = next((flag for flag, was_given in flags.items() if was_given), "--mode benchmark")
        return f"{score}; not ranked ({flag})"
    if placing is None:
        return f"{score}; not ranked: it is not on record"
    if row is None or (placing.why_not and not placing.is_outdone):
        return f"{score}; not ranked: {placing.why_not}"
    rank = f"rank {row.rank}{' (tied)' if row.tied else ''} of {placing.row_count}"
    if placing.is_outdone:
        return f"{score}; the board keeps your best, {row.submission}: {figure(row.score_us)} µs, {rank}"
    pooled = f", by the median of {row.runs:,} runs ({figure(row.score_us)} µs)" if row.runs > 1 else ""
    return f"{score}; {rank}{pooled}"
