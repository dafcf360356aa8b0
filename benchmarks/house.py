"""The house entries beside a kernel that only reads, and beside cuBLAS on fp16. Exits 1 on a miss."""

import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import reference
import task
from benchmarks.common import ROOT, judge, passed, print_table
from harness.common.locks import device_lock
from harness.device.base import Stopwatch
from harness.device.select import select_device
from harness.timing.sampling import middle_mean

Work = Callable[[], object]
SAMPLES = 60
# Time enough to queue a call for each of eight groups.
DELAY_US = 1000


def decoded(packed: Tensor, scales: Tensor) -> Tensor:
    return reference.decode(packed[:, :, 0], scales[:, :, 0]).half()


def products(pairs: Sequence[tuple[Tensor, Tensor]]) -> Work:
    calls = [functools.partial(torch.mm, a, b.T, out=a.new_empty(len(a), len(b))) for a, b in pairs]
    return lambda: [call() for call in calls]


def only_reading(stopwatch: Stopwatch, shape: dict[str, Any]) -> Work:
    buffer = torch.randint(256, (task.gemv_work(**shape)[1],), dtype=torch.uint8, device="cuda")
    return lambda: stopwatch.read(buffer)


def one_product(stopwatch: Stopwatch, shape: dict[str, Any]) -> Work:
    a, b, sfa, sfb, *_ = task.gemm_input(**shape, seed=1)
    return products([(decoded(a, sfa), decoded(b, sfb))])


def both_products_as_one(stopwatch: Stopwatch, shape: dict[str, Any]) -> Work:
    a, b1, b2, sfa, sfb1, sfb2, *_ = task.dual_gemm_input(**shape, seed=1)
    return products([(decoded(a, sfa), torch.cat([decoded(b1, sfb1), decoded(b2, sfb2)]))])


def one_product_a_group(stopwatch: Stopwatch, shape: dict[str, Any]) -> Work:
    operands, scales, *_ = task.group_gemm_input(**shape, seed=1)
    groups = zip(operands, scales, strict=True)
    return products([(decoded(a, sfa), decoded(b, sfb)) for (a, b, _), (sfa, sfb) in groups])


RIVALS = {
    "nvfp4_gemv": ("a kernel that only reads", only_reading, 1.06),
    "nvfp4_gemm": ("cuBLAS", one_product, 0.72),
    "nvfp4_dual_gemm": ("cuBLAS, both B's in one product, no SiLU", both_products_as_one, 1.00),
    "nvfp4_group_gemm": ("cuBLAS, one call a group", one_product_a_group, 0.62),
}


def time_us(stopwatch: Stopwatch, work: Work) -> float:
    work()
    return middle_mean([stopwatch.time(work, lambda _: None, DELAY_US).time_us for _ in range(SAMPLES)])


def main() -> int:
    runs = passed(judge(*(ROOT / "submissions" / name / "hopper.py" for name in RIVALS))[0])
    device, rows, missed = select_device("cuda"), [], False
    with device_lock(device.unit, print):
        stopwatch = device.start()
        for run in runs:
            label, rival, target = RIVALS[run["task"]]
            ours_us = [benchmark["time_us"] + run["event_pair_us"] for benchmark in run["benchmarks"]]
            its_us = [time_us(stopwatch, rival(stopwatch, b["shape"])) for b in run["benchmarks"]]
            ratio = statistics.geometric_mean(ours_us) / statistics.geometric_mean(its_us)
            missed |= ratio > target
            times = [", ".join(f"{t:.1f}" for t in times_us) for times_us in (its_us, ours_us)]
            rows.append([f"`{run['task']}`", label, *times, f"{ratio:.2f}×", f"{target:.2f}×"])
    print(f"{device.model}; times include the events and a launch\n")
    print_table(["Task", "Against", "Its µs", "Our µs", "Ratio", "Target"], rows)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
