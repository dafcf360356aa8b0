"""An entry under torch's profiler, and under Nsight Compute."""

import csv
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from harness.model.task import Shape
from harness.model.verdict import Failure, Verdict
from harness.tools.profiling.session import LoadedEntry, Subject, Tool, ToolOutcome, run_under_tool
from harness.tools.profiling.tools import WITH_LINES, find_tool
from harness.tools.profiling.trace import CALL_MARK, CALLS, MOST_NCU_KERNELS, ShapeProfile, read_trace

# The first call compiles, and the second captures any graph.
_WARM_UP_CALLS = 3
_NCU_VARIABLES = ("NV_", "NVTX_", "CUDA_INJECTION", "LD_PRELOAD")
_METRICS = {
    "time_us": "gpu__time_duration.sum",
    "compute_percent": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "memory_percent": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "occupancy_percent": "sm__warps_active.avg.pct_of_peak_sustained_active",
}


@dataclass(frozen=True)
class Counters:
    """Nsight Compute's figures for one launch. The percentages are of the device's peak."""

    name: str
    time_us: float | None = None
    compute_percent: float | None = None
    memory_percent: float | None = None
    occupancy_percent: float | None = None


@dataclass(frozen=True)
class Profile:
    """What a profiler found, or why it found nothing."""

    outcome: ToolOutcome
    failure: Failure | None
    file: bytes = b""  # the trace, or the report
    shapes: list[ShapeProfile] = field(default_factory=list)
    counters: list[Counters] = field(default_factory=list)


def profile(subject: Subject, ncu: bool) -> Profile:
    """Trace every benchmark shape; or with `ncu`, take the counters at the first."""
    shapes = subject.shapes.benchmarks
    return nsight(subject, find_tool("ncu", "Nsight Compute"), shapes[0]) if ncu else trace(subject, shapes)


def trace(subject: Subject, shapes: Sequence[Shape]) -> Profile:
    """Run the entry under torch's profiler."""

    def work(entry: LoadedEntry) -> None:
        for shape in shapes:
            _warm_up(entry, shape)
        entry.progress("tracing")
        entry.worker.ask(
            "profile_trace", entry.later, shapes=shapes, file="trace.json", mark=CALL_MARK, calls=CALLS
        )

    with run_under_tool(subject, Tool(), shapes, work) as outcome:
        if outcome.failure:
            return Profile(outcome, outcome.failure)
        try:
            profiles, content = read_trace(outcome.read("trace.json"), shapes, subject.device.traits.is_gpu)
        except ValueError as error:
            reason = f"the profiler's trace is of no use: {error}; `doctor` says whether CUPTI works here"
            return Profile(outcome, Failure(Verdict.HARNESS_ERROR, reason))
        return Profile(outcome, None, content, profiles)


def nsight(subject: Subject, ncu: str, shape: Shape) -> Profile:
    """Run the entry under Nsight Compute."""

    def work(entry: LoadedEntry) -> None:
        _warm_up(entry, shape)
        entry.call(shape, first=False, marked=True)

    command = [
        *(ncu, "--config-file=off", "--clock-control=none", "--target-processes=application-only"),
        *("--profile-from-start=off", f"--launch-count={MOST_NCU_KERNELS}", "--set=full"),
        *("--import-source=yes", "--export=report"),
        *("--log-file=ncu.log", "--page=raw", "--csv", "--print-units=base"),
    ]
    with run_under_tool(subject, Tool(command, WITH_LINES), [shape], work) as outcome:
        log = outcome.read("ncu.log").decode(errors="replace").splitlines()
        report = outcome.read("report.ncu-rep")
        errors = [line for line in log if line.startswith("==ERROR==")]
    entry_failed = outcome.failure and outcome.failure.verdict is not Verdict.HARNESS_ERROR
    if errors and not entry_failed:
        reason = "\n".join(["Nsight Compute failed:", *errors[:5]])
        return Profile(outcome, Failure(Verdict.HARNESS_ERROR, reason))
    return Profile(outcome, outcome.failure, report, counters=read_counters(log))


def for_outer_ncu(subject: Subject) -> Failure | None:
    """Make a marked call at each benchmark shape, for an Nsight Compute that has started the judge itself.

    It follows new programs by their environment, and talks to them over sockets and files that the sandbox
    would hide.
    """

    def work(entry: LoadedEntry) -> None:
        for shape in subject.shapes.benchmarks:
            _warm_up(entry, shape)
            entry.call(shape, first=False, marked=True)

    inherited = {name: value for name, value in os.environ.items() if name.startswith(_NCU_VARIABLES)}
    subject = replace(subject, options=replace(subject.options, sandbox=()))
    tool = Tool(["/usr/bin/env"], inherited | WITH_LINES)
    with run_under_tool(subject, tool, subject.shapes.benchmarks, work) as outcome:
        return outcome.failure


def read_counters(log: Sequence[str]) -> list[Counters]:
    """Parse the CSV table in Nsight Compute's log."""
    counters = []
    with suppress(csv.Error):
        for row in csv.DictReader(line for line in log if line.startswith('"')):
            figures = {}
            for name, metric in _METRICS.items():
                with suppress(ValueError):  # a GPU without that counter, or the row of units
                    value = float((row.get(metric) or "").replace(",", ""))
                    figures[name] = value / 1000 if name == "time_us" else value
            if row.get("Kernel Name"):
                counters.append(Counters(row["Kernel Name"], **figures))
    return counters


def _warm_up(entry: LoadedEntry, shape: Shape) -> None:
    for number in range(_WARM_UP_CALLS):
        entry.call(shape, first=number == 0)
