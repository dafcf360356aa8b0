"""Decides how many samples a shape gets, and reduces them to a time and a confidence interval."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.device.base import Reading
from harness.launch.process import tampering
from harness.transport.channel import Message

MIN_SAMPLES = 20
MAX_SAMPLES = 200
# Calls of many milliseconds hardly vary, so a few will do once they add up to this long.
_MIN_SLOW_SAMPLES = 5
_SLOW_TOTAL_US = 500_000
# Wall time for one shape, most of it spent on the reference. It keeps a whole run to a few seconds.
_BUDGET_S = 0.5
# Where inputs of many GB or a slow check make a shape take this long, a few samples will do too.
_LONG_WAIT_S = 2
# Slow, steady kernels need fewer samples. After this long, sampling stops if three agree this well and each
# is far longer than the few µs by which any two calls may differ.
_STEADY_WAIT_S = 0.1
_MIN_STEADY_SAMPLES = 3
_STEADY_SHARE = 0.005
_SHORTEST_STEADY_US = 200
# Half-widths at which more samples stop helping: a quarter of a percent, or one tick of the event clock.
_PRECISION_SHARE = 0.0025
_PRECISION_US = 0.033
# Student's t at 95%, by the size of the middle half from one up. The last is for MIN_SAMPLES, and any more.
_STUDENTS_T = (12.71, 12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)
# The overhead's error goes into every shape alike, so a score does not average it out.
OWN_SAMPLES = 60

# A longer delay would hide a host that is too slow to be of use, and make runs crawl.
MAX_DELAY_US = 20_000
_MIN_DELAY_US = 200

# A call that queues nothing reads as less than the overhead; a geometric mean needs more than zero.
SHORTEST_US = 0.01
# A day.
_LONGEST_US = 86400e6


@dataclass(frozen=True)
class Samples:
    """A shape's timed calls, as the worker reported them."""

    readings: list[Reading]
    overhead_us: float  # what each reading holds besides the entry's kernels
    undelayed_host_us: float  # a call's host time with no delay kernel for it to wait on
    outlasted_longest_delay: bool = False  # as any call that synchronises does

    @property
    def times_us(self) -> list[float]:
        counted = self.readings if self.host_counted else [r for r in self.readings if not r.host_counted]
        return [max(SHORTEST_US, reading.time_us - self.overhead_us) for reading in counted]

    @property
    def time_us(self) -> float:
        return middle_mean(self.times_us)

    @property
    def host_counted(self) -> bool:
        """Whether the times include host time. If not, any samples that did are left out."""
        return self.outlasted_longest_delay and _are_mostly_late(self.readings)

    @property
    def host_us(self) -> float:
        if self.host_counted:
            return self.undelayed_host_us
        return statistics.median(reading.host_us for reading in self.readings)


def _are_mostly_late(readings: Sequence[Reading]) -> bool:
    """Whether the device waited for the host in at least half of the calls."""
    late_count = sum(reading.host_counted for reading in readings)
    return late_count > 0 and 2 * late_count >= len(readings)


def reading_of(reply: Message) -> Reading:
    """The time that a worker reported, if it is one at all."""
    time_us = reply.get("time_us")
    host_us = reply.get("host_us")
    if not (isinstance(time_us, float) and isinstance(host_us, float)):
        raise tampering("a time that is not a number")
    if not (0 <= time_us < _LONGEST_US and 0 <= host_us < _LONGEST_US):
        raise tampering("a time that no clock gives")
    return Reading(time_us, host_us, reply.get("host_counted") is True)


def middle_mean(values: Sequence[float]) -> float:
    """The mean of the middle half.

    On an H100, about half of the calls that read memory for 50 µs take a µs longer than the rest. A median
    of such calls jumps between the two kinds from run to run.
    """
    return statistics.fmean(_middle(values))


def interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean of the middle half, from Tukey and McLaughlin's standard error."""
    middle = _middle(values)
    clipped = [min(max(value, middle[0]), middle[-1]) for value in values]
    error = statistics.pstdev(clipped) * math.sqrt(len(values)) / len(middle)
    mean = middle_mean(values)
    students_t = _STUDENTS_T[min(len(middle), len(_STUDENTS_T)) - 1]
    half_width = students_t * error
    return max(min(values), mean - half_width), mean + half_width


def _middle(values: Sequence[float]) -> list[float]:
    cut = len(values) // 4
    return sorted(values)[cut : len(values) - cut]


def is_slow(times_us: Sequence[float]) -> bool:
    """Whether the calls are so long that the few samples already taken will do."""
    return len(times_us) >= _MIN_SLOW_SAMPLES and sum(times_us) > _SLOW_TOTAL_US


def _is_steady(times_us: Sequence[float]) -> bool:
    middle = _middle(times_us)
    is_long = len(middle) >= _MIN_STEADY_SAMPLES and middle[0] > _SHORTEST_STEADY_US
    return is_long and middle[-1] <= middle[0] * (1 + _STEADY_SHARE)


def enough(times_us: Sequence[float], elapsed_s: float, replay: bool) -> bool:
    """Whether to stop sampling.

    A replay goes on to the most samples that any run takes, so that it reaches the call that failed.
    """
    if replay:
        return is_slow(times_us[:-1])  # a run may add a call after the longest delay
    if is_slow(times_us):
        return True
    if len(times_us) < MIN_SAMPLES:
        has_waited = len(times_us) >= _MIN_SLOW_SAMPLES and elapsed_s > _LONG_WAIT_S
        return has_waited or (elapsed_s > _STEADY_WAIT_S and _is_steady(times_us))
    low, high = interval(times_us)
    is_precise = (high - low) / 2 <= max(_PRECISION_US, _PRECISION_SHARE * low)
    return is_precise or elapsed_s > _BUDGET_S


def delay_us(host_us: float) -> float:
    """How long to keep the GPU busy while the host queues a call that took `host_us` in warm-up.

    It leaves room for a host that stalls.
    """
    return min(MAX_DELAY_US, _MIN_DELAY_US + 2 * host_us)


def take_samples(
    call: Callable[[float], Reading], overhead_us: float, host_us: float, replay: bool, most: int
) -> Samples:
    """Time calls until there are enough. `call` makes one, after a given delay.

    A call is late if the entry synchronises, and also if the host stalls. A longer delay hides a short stall,
    but never a synchronisation. So while most calls are late, the longest delay is tried.
    """
    readings: list[Reading] = []
    outlasted_longest_delay = False
    started = time.monotonic()
    while len(readings) < most:
        if _are_mostly_late(readings) and not outlasted_longest_delay:
            readings.append(call(MAX_DELAY_US))
            outlasted_longest_delay = readings[-1].host_counted
        elif enough([reading.time_us for reading in readings], time.monotonic() - started, replay):
            break
        else:
            readings.append(call(delay_us(host_us)))
    return Samples(readings, overhead_us, host_us, outlasted_longest_delay)


def own_kernel_us(time_us: Callable[[float], float]) -> float:
    """Time one of the harness's own kernels, which need no checking.

    `time_us` takes one sample after a given delay.
    """
    return middle_mean([time_us(delay_us(100)) for _ in range(OWN_SAMPLES)])
