"""How many samples a shape gets, and what they come to."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.device.base import Reading, Stopwatch

MIN_SAMPLES = 20
MAX_SAMPLES = 200
# Calls of many milliseconds hardly vary, so a few will do once they add up to this long.
_MIN_SLOW_SAMPLES = 5
_SLOW_TOTAL_US = 500_000
# Wall time for one shape, most of it spent on the reference. It keeps a whole run to a few seconds.
_BUDGET_S = 0.4
# Half-widths at which more samples stop helping: a quarter of a percent, or one tick of the event clock.
_TIGHT_SHARE = 0.0025
_TIGHT_US = 0.033

# A longer delay would hide a host that is too slow to be of use, and make runs crawl.
_MAX_DELAY_US = 20_000
_MIN_DELAY_US = 200

# A call that queues nothing reads as the event pair alone; a geometric mean needs more than zero.
_SHORTEST_US = 0.01


@dataclass(frozen=True)
class Samples:
    """A shape's timed calls, as the worker reported them."""

    readings: list[Reading]
    event_pair_us: float
    undelayed_host_us: float  # a call's host time with no delay kernel for it to wait on

    @property
    def times_us(self) -> list[float]:
        return [max(_SHORTEST_US, reading.time_us - self.event_pair_us) for reading in self.readings]

    @property
    def time_us(self) -> float:
        return statistics.median(self.times_us)

    @property
    def host_counted(self) -> bool:
        """In fewer than half of the samples, it could not have set the median."""
        return 2 * sum(reading.host_counted for reading in self.readings) >= len(self.readings)

    @property
    def host_us(self) -> float:
        if self.host_counted:
            return self.undelayed_host_us
        return statistics.median(reading.host_us for reading in self.readings)


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the median, from order statistics, so it assumes no distribution."""
    ordered = sorted(values)
    skip = max(0, math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))))
    return ordered[skip], ordered[-1 - skip]


def is_slow(times_us: Sequence[float]) -> bool:
    return len(times_us) >= _MIN_SLOW_SAMPLES and sum(times_us) > _SLOW_TOTAL_US


def enough(times_us: Sequence[float], elapsed_s: float, replay: bool) -> bool:
    """A replay goes on to the most samples that any run takes, so that it reaches the call that failed."""
    if len(times_us) >= MAX_SAMPLES or is_slow(times_us):
        return True
    if replay or len(times_us) < MIN_SAMPLES:
        return False
    low, high = median_interval(times_us)
    return elapsed_s > _BUDGET_S or (high - low) / 2 <= max(
        _TIGHT_US, _TIGHT_SHARE * statistics.median(times_us)
    )


def delay_us(host_us: float) -> float:
    """Long enough to queue a call that took `host_us` in warm-up, with room for a host that stutters."""
    return min(_MAX_DELAY_US, _MIN_DELAY_US + 2 * host_us)


def median_us(stopwatch: Stopwatch, call: Callable[[], None]) -> float:
    """For the harness's own kernels, which need no checking and take next to no host time."""
    return statistics.median(
        stopwatch.time(call, lambda _: None, delay_us(100)).time_us for _ in range(MIN_SAMPLES)
    )


def event_pair_us(stopwatch: Stopwatch) -> float:
    """What the stopwatch reads with nothing in between, which is taken off every sample."""
    return median_us(stopwatch, lambda: None)
