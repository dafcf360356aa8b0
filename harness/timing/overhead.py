"""What a sample holds besides the entry's kernels, and so what is taken off it."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.model.device_kind import DeviceKind
from harness.timing.sampling import own_kernel_us

# Takes one sample after a delay in µs: of an empty kernel if told to launch one, and otherwise of nothing.
EmptySample = Callable[[bool, float], float]


@dataclass(frozen=True)
class Overhead:
    """The fixed costs of one timed call."""

    events_us: float = 0.0  # of a pair of events with nothing between them
    launch_us: float = 0.0  # what starting the first kernel and ending the last add to that

    @property
    def total_us(self) -> float:
        return self.events_us + self.launch_us


def measure_overhead(sample_us: EmptySample, traits: DeviceKind) -> Overhead:
    events_us = own_kernel_us(lambda delay_us: sample_us(False, delay_us))
    if not traits.is_asynchronous:
        return Overhead(events_us)
    with_kernel_us = own_kernel_us(lambda delay_us: sample_us(True, delay_us))
    return Overhead(events_us, max(0.0, with_kernel_us - events_us - traits.empty_kernel_us))
