"""An entry under torch's profiler, and under Nsight Compute."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from harness.model.task import Shape
from harness.model.verdict import Failure, Verdict
from harness.profiling.session import Calls, Ending, Subject, Tool, study
from harness.profiling.tools import WITH_LINES
from harness.profiling.trace import MOST_NCU_KERNELS, ShapeProfile, read_trace

# The first call compiles, and the second captures any graph.
_WARM_UP_CALLS = 3
_METRICS = {
    "time_us": "gpu__time_duration.sum",
    "compute_percent": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "memory_percent": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "occupancy_percent": "sm__warps_active.avg.pct_of_peak_sustained_active",
}


@dataclass(frozen=True)
class Counters:
    """Of one launch. The percentages are of the device's peak."""

    name: str
    time_us: float | None = None
    compute_percent: float | None = None
    memory_percent: float | None = None
    occupancy_percent: float | None = None


@dataclass(frozen=True)
class Profile:
    ending: Ending
    failure: Failure | None
    file: bytes = b""  # the trace, or the report
    shapes: list[ShapeProfile] = field(default_factory=list)
    counters: list[Counters] = field(default_factory=list)


def trace(subject: Subject, shapes: Sequence[Shape]) -> Profile:
    def work(calls: Calls) -> None:
        for shape in shapes:
            _warm_up(calls, shape)
        calls.progress("tracing")
        calls.worker.ask("profile_trace", calls.later, shapes=shapes, file="trace.json")

    with study(subject, Tool(), shapes, work) as ending:
        if ending.failure:
            return Profile(ending, ending.failure)
        try:
            profiles, content = read_trace(ending.read("trace.json"), shapes, subject.device.kind == "cuda")
        except ValueError as error:
            reason = f"the profiler's trace is of no use: {error}; `doctor` says whether CUPTI works here"
            return Profile(ending, Failure(Verdict.HARNESS_ERROR, reason))
        return Profile(ending, None, content, profiles)


def nsight(subject: Subject, ncu: str, shape: Shape) -> Profile:
    def work(calls: Calls) -> None:
        _warm_up(calls, shape)
        calls.call(shape, first=False, marked=True)

    command = [
        *(ncu, "--config-file=off", "--clock-control=none", "--target-processes=application-only"),
        *(
            "--profile-from-start=off",
            f"--launch-count={MOST_NCU_KERNELS}",
            "--set=full",
            "--import-source=yes",
        ),
        *("--export=report", "--log-file=ncu.log", "--page=raw", "--csv", "--print-units=base"),
    ]
    with study(subject, Tool(command, WITH_LINES), [shape], work) as ending:
        log = ending.read("ncu.log").decode(errors="replace").splitlines()
        report, errors = ending.read("report.ncu-rep"), [line for line in log if line.startswith("==ERROR==")]
    if errors and not (ending.failure and ending.failure.verdict is not Verdict.HARNESS_ERROR):
        return Profile(
            ending, Failure(Verdict.HARNESS_ERROR, "\n".join(["Nsight Compute failed:", *errors[:5]]))
        )
    return Profile(ending, ending.failure, report, counters=read_counters(log))


def read_counters(log: Sequence[str]) -> list[Counters]:
    counters = []
    with suppress(csv.Error):
        for row in csv.DictReader(line for line in log if line.startswith('"')):
            figures = {}
            for name, metric in _METRICS.items():
                with suppress(ValueError):  # a GPU without that counter, or the row of units
                    value = float((row.get(metric) or "").replace(",", ""))
                    figures[name] = value / 1000 if name == "time_us" else value
            counters += [Counters(row["Kernel Name"], **figures)] if row.get("Kernel Name") else []
    return counters


def _warm_up(calls: Calls, shape: Shape) -> None:
    for number in range(_WARM_UP_CALLS):
        calls.call(shape, first=number == 0)
