"""What a sample holds besides the entry's kernels, and so what is taken off it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.model.device_kind import DeviceKind
from harness.timing.sampling import MIN_SAMPLES, OWN_SAMPLES, delay_us, middle_mean

# Takes samples of an empty kernel if told to launch one, and else of nothing.
# Its other arguments are a delay in µs, and how many to take.
EmptySamples = Callable[[bool, float, int], Sequence[float]]


@dataclass(frozen=True)
class Overhead:
    """The fixed costs of one timed call."""

    events_us: float = 0.0  # of a pair of events with nothing between them
    launch_us: float = 0.0  # what starting the first kernel and ending the last add to that

    @property
    def total_us(self) -> float:
        return self.events_us + self.launch_us


def measure_overhead(samples_us: EmptySamples, traits: DeviceKind) -> Overhead:
    if not traits.is_asynchronous:
        return Overhead(middle_mean(samples_us(False, delay_us(0), OWN_SAMPLES)))
    # Fewer will do, since these only divide the total into its two parts.
    events_us = middle_mean(samples_us(False, delay_us(0), MIN_SAMPLES))
    with_kernel_us = middle_mean(samples_us(True, delay_us(0), OWN_SAMPLES))
    return Overhead(events_us, max(0.0, with_kernel_us - events_us - traits.empty_kernel_us))
