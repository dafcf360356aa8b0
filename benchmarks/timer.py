"""The time that a run reports, against CUPTI's and two other methods'. Exits 1 if it is out of bounds."""

import functools
import importlib
import statistics
from collections.abc import Callable, Sequence

import torch
from torch.profiler import ProfilerActivity, profile
from triton.testing import do_bench

from benchmarks.common import ROOT, Record, passed, print_table
from benchmarks.probes.task import probe_input
from harness import Judge
from harness.common.locks import device_lock
from harness.device.base import Device, Stopwatch
from harness.device.probes import cupti_us
from harness.device.select import select_device
from harness.timing.sampling import middle_mean

WRITE_FLUSH_BYTES = 4 << 30
SAMPLES = 50
DELAY_US = 500
RUNS = 5
ALLOWED_US = 0.3
ALLOWED_SHARE = 0.01
MOST_SPREAD = 0.005


def write_flush_us(launch: Callable[[], object]) -> float:
    """The competition's GEMV method: overwrite a large buffer, then time the call between events."""
    buffer = torch.empty(WRITE_FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times_us = []
    for _ in range(SAMPLES):
        buffer.fill_(1)
        start.record()
        launch()
        end.record()
        torch.cuda.synchronize()
        times_us.append(float(start.elapsed_time(end)) * 1000)
    return statistics.median(times_us)


def over_empty_us(stopwatch: Stopwatch, launches: Sequence[Callable[[], object]]) -> list[float]:
    """How much longer each launch takes between our events than an empty kernel does."""

    def time_us(launch: Callable[[], object]) -> float:
        return middle_mean([stopwatch.time(launch, lambda _: None, DELAY_US).time_us for _ in range(SAMPLES)])

    empty_us = time_us(stopwatch.launch_empty)
    return [time_us(launch) - empty_us for launch in launches]


def main() -> int:
    probes = ROOT / "benchmarks" / "probes"
    source = (probes / "submissions" / "probe.py").read_text()
    with Judge(competition=probes, device="cuda") as judge:
        runs = passed([judge.run(source, name="probe").to_json() for _ in range(RUNS)])
    device = select_device("cuda")
    with device_lock(device.unit, print):
        return compare(runs, device)


def compare(runs: Sequence[Record], device: Device) -> int:
    names = [benchmark["shape"]["probe"] for benchmark in runs[0]["benchmarks"]]
    stopwatch = device.start()
    entry = importlib.import_module("benchmarks.probes.submissions.probe")  # which needs the device
    inputs = [probe_input(name, 0, device.torch_device) for name in names]
    launches = [functools.partial(entry.custom_kernel, data) for data in inputs]
    by_do_bench_us = [do_bench(launch, return_mode="median") * 1000 for launch in launches]
    by_writing_us = [write_flush_us(launch) for launch in launches]
    untraced_us = over_empty_us(stopwatch, launches)
    # Last, since launches stay slower once CUPTI has attached.
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True):
        traced_us = over_empty_us(stopwatch, launches)

    rows = []
    missed = False
    for index, name in enumerate(names):
        true_us = cupti_us(stopwatch, launches[index]) or 0.0
        times_us = [run["benchmarks"][index]["time_us"] for run in runs]
        ours_us = statistics.median(times_us)
        allowed_us = ALLOWED_US + ALLOWED_SHARE * true_us
        missed |= abs(ours_us - true_us) > allowed_us
        figures = [true_us, ours_us, ours_us - true_us, allowed_us, max(times_us) - min(times_us)]
        figures += [traced_us[index] - untraced_us[index], by_writing_us[index], by_do_bench_us[index]]
        rows.append([name, *(f"{time_us:.2f}" for time_us in figures)])
    scores_us = [run["score_us"] for run in runs]
    spread = (max(scores_us) - min(scores_us)) / statistics.median(scores_us)

    launches_us = ", ".join(f"{run['launch_us']:.2f}" for run in runs)
    print(f"{runs[0]['device']}, {runs[0]['versions']}; a launch took {launches_us} µs\n")
    header = [
        "µs",
        "CUPTI",
        "kernelrank",
        "Error",
        "Allowed",
        "Range",
        "Tracing adds",
        "Write 4 GiB, then events",
        "`do_bench`",
    ]
    print_table(header, rows)
    print(f"\nSpread of {RUNS} scores: {spread:.2%}; the target is {MOST_SPREAD:.1%}")
    return int(missed or spread > MOST_SPREAD)


if __name__ == "__main__":
    raise SystemExit(main())
