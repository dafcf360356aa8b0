"""Five simple kernels and their true durations, for checking the stopwatch's accuracy."""

import functools
import itertools
import statistics
from collections.abc import Callable

import torch
from torch.profiler import ProfilerActivity, profile

from harness.device.base import Stopwatch
from harness.device.kernels import Kernels

# The number of bytes that each probe reads.
PROBES = {"empty": 0, "spin": 0, "read 8 MB": 8 << 20, "read 33 MB": 33_030_144, "read 66 MB": 66_060_288}
# About 10 µs at Hopper's 1,980 MHz.
_SPIN_CYCLES = 20_000
_SAMPLES = 50
_DELAY_US = 500


def launch_probe(kernels: Kernels, name: str, buffer: torch.Tensor) -> None:
    if name == "empty":
        kernels.empty()
    elif name == "spin":
        kernels.spin(_SPIN_CYCLES)
    else:
        kernels.read(buffer)


def probe_launches(kernels: Kernels, device: torch.device) -> dict[str, Callable[[], None]]:
    """For each probe, a function that launches it on a buffer of its own."""
    buffers = {name: torch.randint(256, (n,), dtype=torch.uint8, device=device) for name, n in PROBES.items()}
    return {name: functools.partial(launch_probe, kernels, name, buffer) for name, buffer in buffers.items()}


def cupti_us(stopwatch: Stopwatch, launch: Callable[[], object]) -> float | None:
    """CUPTI's time from the first start to the last end of what `launch` runs, from a cold cache."""
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        for _ in range(_SAMPLES):
            stopwatch.time(launch, lambda _: None, _DELAY_US)
    events = [event for event in profiler.events() if event.device_type.name == "CUDA"]
    events.sort(key=lambda event: event.time_range.start)
    spans_us = []
    for is_delay, sample in itertools.groupby(events, lambda event: event.name == "kernelrank_delay"):
        _flush, *work = (event.time_range for event in sample)
        if work and not is_delay:
            spans_us.append(max(it.end for it in work) - work[0].start)
    return float(statistics.median(spans_us)) if spans_us else None


def allowed_error_us(true_us: float) -> float:
    """How far a reading may be from the true duration. An empty kernel's own varies between GPUs."""
    return 1 + 0.02 * true_us
