"""Five simple kernels and their true durations, for checking the stopwatch's accuracy."""

import functools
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


def cupti_us(stopwatch: Stopwatch, launch: Callable[[], None]) -> float | None:
    """The median duration that CUPTI gives the one kernel of `launch`, after the stopwatch's flush."""
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        for _ in range(_SAMPLES):
            stopwatch.time(launch, lambda _: None, _DELAY_US)
    kernels = [event for event in profiler.events() if event.name.startswith("kernelrank_")]
    kernels.sort(key=lambda event: event.time_range.start)
    # A sample is the delay, the flush, and then the probe.
    probes = [probe for delay, probe in zip(kernels, kernels[2:], strict=False) if "delay" in delay.name]
    return float(statistics.median(probe.time_range.elapsed_us() for probe in probes)) if probes else None


def allowed_error_us(true_us: float) -> float:
    """How far a reading may be from the true duration. It includes one launch, about 1 µs."""
    return 1.5 + 0.02 * true_us
