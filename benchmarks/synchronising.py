"""The ranked time of an honest entry that synchronises, beside a plain pair of events. Exits 1 on a miss."""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import task
from benchmarks.common import ROOT, judge, passed, print_table
from harness.common.locks import device_lock
from harness.device.select import select_device

ENTRY = ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py"
SYNCHRONISING = """
queueing_kernel = custom_kernel


def custom_kernel(data):
    result = queueing_kernel(data)
    torch.cuda.synchronize()
    return result
"""
SAMPLES = 200
ALLOWED_US = 5
ALLOWED_SHARE = 0.10


def between_events_us(kernel: Callable[[Any], object], data: object) -> float:
    """The median time of a call between two events, on a GPU that is otherwise idle."""
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    times_us = []
    for _ in range(SAMPLES):
        start.record()
        kernel(data)
        end.record()
        torch.cuda.synchronize()
        times_us.append(float(start.elapsed_time(end)) * 1000)
    return statistics.median(times_us)


def main() -> int:
    source = ENTRY.read_text() + SYNCHRONISING
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "synchronising.py")
        file.write_text(source)
        (run,) = passed(judge(file)[0])
    entry: dict[str, Any] = {}
    exec(source, entry)

    rows = []
    missed = False
    for benchmark in run["benchmarks"]:
        with device_lock(select_device("cuda").unit, print):
            data = task.gemv_input(**benchmark["shape"], seed=1)
            plain_us = between_events_us(entry["custom_kernel"], data)
        allowed_us = plain_us * (1 + ALLOWED_SHARE) + ALLOWED_US
        missed |= benchmark["time_us"] > allowed_us
        figures = [plain_us, allowed_us, benchmark["time_us"], benchmark["worker_us"], benchmark["judge_us"]]
        shape = " ".join(f"{name}={size}" for name, size in benchmark["shape"].items())
        rows.append([shape, *(f"{time_us:.1f}" for time_us in figures), benchmark["pace"]])
    print(f"{run['device']}\n")
    print_table(["µs", "Plain events", "Allowed", "Ranked", "Worker", "Judge", "Pace"], rows)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
