"""Timing a reference in the judge, which already has its model on the device and its libraries loaded.

That takes a tenth as long as judging it as an entry. It gives the same time only where the judge's rounds
would not overrule the samples, so any other reference is left to speedup.py.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch

from harness.checking.cases import Cases
from harness.checking.context import WARM_UP_PASSES
from harness.common.phases import phase
from harness.device.base import Device, Reading, Stopwatch
from harness.judge.baseline import Baseline, ratio_noise
from harness.model.job import Options
from harness.model.task import Shape, Task
from harness.model.verdict import Failure
from harness.timing import sampling
from harness.timing.control import Control

# A round also pays for writing L2 back, about 20 µs. From here on, that is far inside the margin.
_SHORTEST_US = 500
# Variables that choose torch's kernels or its allocator. A judge inherits them, and no worker does.
_TUNING_VARIABLE = re.compile(
    r"TORCH_(CUDNN|BLAS|LINALG)_|PYTORCH_(TUNABLEOP|NO_CUDA|.*ALLOC_CONF)|DISABLE_ADDMM"
    r"|CUBLAS(LT)?_(WORKSPACE|LOG|EMULAT)|CUDNN_(CONV|ERRATA|LOG)"
)


class ReferenceTime(NamedTuple):
    """A reference's samples at its one shape, and the memory that it would hold in a worker."""

    samples: sampling.Samples
    peak_memory_bytes: int | None

    def baseline(self, controls: Sequence[Control]) -> Baseline:
        time_us = round(self.samples.time_us, 3)
        low_us, high_us = sampling.interval(self.samples.times_us)
        return Baseline(
            time_us=time_us,
            problem="",
            control_us=min(control.sustained_us for control in controls),
            times_us=[time_us],
            noise=ratio_noise([(high_us - low_us) / time_us], on_host=False),
            peak_memory_bytes=self.peak_memory_bytes,
        )


def can_time_reference(task: Task, device: Device, options: Options) -> bool:
    """Whether a run with these options has the very reference and values that its speed-up is over."""
    is_usual_run = options.mode != "test" and not (options.is_baseline or options.original)
    is_eager_model = bool(task.weight_bytes) and options.baseline == "eager"
    is_tuned = any(value and _TUNING_VARIABLE.match(name) for name, value in os.environ.items())
    return is_usual_run and is_eager_model and device.traits.has_steady_speed and not is_tuned


@phase("reference")
def time_reference(
    cases: Cases, shape: Shape, stopwatch: Stopwatch, overhead_us: float
) -> ReferenceTime | None:
    """Take samples as a worker does. None if the reference is short, waits for the host, or fails."""
    calls = _ReferenceCalls(cases, shape, stopwatch)
    with suppress(Failure, torch.OutOfMemoryError):
        warm_ups = [calls.make(0) for _ in range(WARM_UP_PASSES)]
        host_us = warm_ups[-1].host_us
        if warm_ups[-1].time_us < _SHORTEST_US or host_us > sampling.MAX_DELAY_US:
            return None
        samples = sampling.take_samples(calls.make, overhead_us, host_us, False, sampling.MAX_SAMPLES)
        if not samples.host_counted and samples.time_us >= _SHORTEST_US:
            return ReferenceTime(samples, calls.peak_memory_bytes())
    return None


class _ReferenceCalls:
    """Calls the reference on fresh inputs, and keeps count of its memory apart from the judge's."""

    def __init__(self, cases: Cases, shape: Shape, stopwatch: Stopwatch) -> None:
        self._cases = cases
        self._shape = shape
        self._stopwatch = stopwatch
        self._device = cases.functions.device
        self._count = 0
        self._device.release_workspaces()
        self._judges_bytes = self._allocated_bytes()
        self._peak_bytes: int | None = None

    def make(self, delay_us: float) -> Reading:
        self._count += 1
        before_bytes = self._allocated_bytes()
        inputs = self._cases.timed_inputs(self._shape, f"reference/timed/{self._count}")
        input_bytes = self._allocated_bytes() - before_bytes
        reading = self._cases.functions.time_reference(self._shape, inputs.data, self._stopwatch, delay_us)
        peak_bytes = self._device.peak_bytes()
        if peak_bytes is not None:
            self._peak_bytes = peak_bytes - self._judges_bytes - input_bytes
        return reading

    def peak_memory_bytes(self) -> int | None:
        """The peak of the last call, with the model's weights and without the inputs."""
        return None if self._peak_bytes is None else self._peak_bytes + self._cases.functions.weight_bytes()

    def _allocated_bytes(self) -> int:
        self._device.forget_peak()
        return self._device.peak_bytes() or 0
