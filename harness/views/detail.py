"""All that is kept of one run, in the terminal."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table

from harness.common.text import plural, printable
from harness.model.run import Attachments, Run
from harness.model.task import shape_label
from harness.ranking.placing import Placing
from harness.views.error_map import show_error_maps
from harness.views.result import show_run
from harness.views.terminal import figure, make_table, plain, print_section

_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 20
_LEAST_PHASE_SHARE = 0.01
# More would push the result off the screen.
_EXCERPT_LINES = 15


def show_detail(console: Console, run: Run, number: int, placing: Placing | None, kept: Attachments) -> None:
    show_run(console, run, placing)
    show_error_maps(console, kept.error_maps)
    if kept.samples:
        print_section(console, "Samples, in µs", _distributions(run, kept.samples))
    if run.tuned:
        print_section(console, "What the autotuner chose", plain("\n".join(run.tuned)))
    if run.phases_s:
        print_section(console, "Where the run's time went", _phases(run.phases_s))
    print_section(console, "Environment", _environment(run, number))
    log = kept.log.splitlines()
    if log:
        title = _title("Log", "last", len(log), "--log")
        print_section(console, title, plain("\n".join(line[:400] for line in log[-_EXCERPT_LINES:])))
    else:
        print_section(console, "Log", plain("It printed nothing.", "dim"))
    source = kept.source.splitlines()
    if source:
        text = printable("\n".join(source[:_EXCERPT_LINES]), keep="\n\t")
        syntax = Syntax(text, "python", theme="ansi_dark", line_numbers=True, background_color="default")
        print_section(console, _title("Source", "first", len(source), "--source"), syntax)
    else:
        print_section(console, "Source", plain("It is not stored.", "dim"))


def _title(what: str, end: str, lines: int, flag: str) -> str:
    cut = f": the {end} {_EXCERPT_LINES} of {plural(lines, 'line')}; {flag} prints them all"
    return what + cut if lines > _EXCERPT_LINES else what


def _distributions(run: Run, samples: Sequence[Mapping[str, Any]]) -> Table:
    table = make_table("Shape", ">Least", "Distribution", ">Most", ">Median", ">Count")
    for shape in samples:
        times_us = sorted(time_us - run.event_pair_us for time_us in shape["time_us"])
        least = figure(times_us[0])
        most = figure(times_us[-1])
        median = figure(statistics.median(times_us))
        bars = plain(_histogram(times_us), "cyan")
        table.add_row(plain(shape_label(shape["shape"])), least, bars, most, median, str(len(times_us)))
    return table


def _histogram(ordered: Sequence[float]) -> str:
    counts = [0] * _BINS
    width = (ordered[-1] - ordered[0]) or 1
    for value in ordered:
        counts[min(_BINS - 1, int(_BINS * (value - ordered[0]) / width))] += 1
    tallest = len(_BARS) - 1
    return "".join(_BARS[math.ceil(count * tallest / max(counts))] for count in counts)


def _phases(phases_s: Mapping[str, float]) -> Table:
    table = make_table("Phase", ">Seconds", "Share")
    total_s = sum(phases_s.values())
    for name, spent_s in sorted(phases_s.items(), key=lambda item: -item[1]):
        if spent_s > _LEAST_PHASE_SHARE * total_s:
            bar = "█" * round(_BINS * spent_s / total_s)
            share = plain(f"{spent_s / total_s:4.0%} {bar}", "cyan")
            table.add_row(plain(name.replace("_", " ")), f"{spent_s:.2f}", share)
    return table


def _sandbox_text(run: Run) -> str:
    if run.sandbox is None:
        return "no worker started"
    return ", ".join(run.sandbox) or "none"


def _environment(run: Run, number: int) -> Table:
    clocks = [f"{c['sm_mhz']} MHz (memory {c['memory_mhz']})" for c in run.conditions if "memory_mhz" in c]
    fingerprint = f"fingerprint {run.fingerprint}, " if run.fingerprint else ""  # a server keeps it secret
    facts = {
        "run": f"{run.id}, --mode {run.mode}, seed {run.seed}",
        "version": f"{run.submission}@{number}, {run.sha256[:12]}, from {run.path}",
        "ran at": f"{run.ran_at[:19].replace('T', ' ')} UTC",
        "software": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        "sandbox": _sandbox_text(run),
        "control": ", then ".join(f"{figure(time_us)} µs" for time_us in run.control_us),
        "clocks": ", then ".join(clocks),
        "task": f"{fingerprint}timing method {run.method}",
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, fact in facts.items():
        if fact:
            table.add_row(name, plain(fact))
    return table
