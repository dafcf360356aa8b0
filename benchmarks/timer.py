"""The time that a run reports, against CUPTI's and two other methods'. Exits 1 if it is out of bounds."""

import statistics
from collections.abc import Callable

import torch
from triton.testing import do_bench

from benchmarks.common import ROOT, judge, passed, print_table
from harness.device.kernels import Kernels
from harness.device.probes import PROBES, allowed_error_us, cupti_us, probe_launches
from harness.device.select import select_device

WRITE_FLUSH_BYTES = 4 << 30
SAMPLES = 50


def write_flush_us(launch: Callable[[], None]) -> float:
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


def main() -> int:
    (run,) = passed(judge("probe", competition=ROOT / "benchmarks" / "probes")[0])
    reported = [benchmark["time_us"] for benchmark in run["benchmarks"]]

    device = select_device("cuda")
    stopwatch = device.start()
    launches = probe_launches(Kernels(), device.torch_device).values()
    others = {
        "Write 4 GiB, then events": [write_flush_us(launch) for launch in launches],
        "`triton.testing.do_bench`": [do_bench(launch, return_mode="median") * 1000 for launch in launches],
    }
    # Last, since launches stay slower once CUPTI has attached.
    true = [cupti_us(stopwatch, launch) or 0.0 for launch in launches]
    errors = [ours - theirs for ours, theirs in zip(reported, true, strict=True)]
    allowed = [allowed_error_us(time_us) for time_us in true]

    rows = {"CUPTI": true, "kernelrank": reported, "its error": errors, "error allowed": allowed} | others
    print(f"{run['device']}, {run['versions']}; event pair {run['event_pair_us']} µs\n")
    print_table(["µs", *PROBES], [[name, *(f"{t:.2f}" for t in row)] for name, row in rows.items()])
    return int(any(abs(error) > limit for error, limit in zip(errors, allowed, strict=True)))


if __name__ == "__main__":
    raise SystemExit(main())
